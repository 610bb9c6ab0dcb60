"""NVIDIA's driver, through `cuda-bindings`: devices, their memory, and launches."""

import contextlib
import functools
import math
import weakref
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from jaxbandits.engine.backends.base import DeviceError, DeviceFull


def count_devices() -> int:
    """Raise a `DeviceError` that says why, if there is none."""
    try:
        _call("cuInit", 0)
    except ImportError:
        raise DeviceError(
            "cuda-bindings is missing: install jaxbandits with its extra, pip install '.[gpu]'"
        ) from None
    except RuntimeError as error:  # also if the driver's library is not found
        cause = str(error).splitlines()[0]
        raise DeviceError(f"NVIDIA's driver is missing or finds no GPU ({cause:.100})") from None
    return _call("cuDeviceGetCount")


def _call(name: str, *arguments: object) -> Any:
    from cuda.bindings import driver

    status, *values = getattr(driver, name)(*arguments)
    if status:
        is_full = status == driver.CUresult.CUDA_ERROR_OUT_OF_MEMORY
        raise (DeviceFull if is_full else DeviceError)(f"{name} gave {status.name}")
    return values[0] if values else None


class Device:
    """It is used through its primary context, which JAX shares, and from any thread."""

    def __init__(self, number: int) -> None:
        count_devices()
        handle = _call("cuDeviceGet", number)
        self.name: str = _call("cuDeviceGetName", 256, handle).split(b"\0")[0].decode()
        self._context = _call("cuDevicePrimaryCtxRetain", handle)

    def call(self, name: str, *arguments: object) -> Any:
        with self._current():
            return _call(name, *arguments)

    def release_with(self, owner: object, name: str, handle: object) -> None:
        def release() -> None:
            with contextlib.suppress(DeviceError):  # after a failed launch every call fails
                self.call(name, handle)

        weakref.finalize(owner, release).atexit = False

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        _call("cuCtxPushCurrent", self._context)
        try:
            yield
        finally:
            _call("cuCtxPopCurrent")


device_numbered = functools.cache(Device)


class DeviceArray:
    """A new one holds anything."""

    def __init__(self, device: Device, shape: tuple[int, ...], dtype: np.dtype) -> None:
        self._device, self.shape, self.dtype = device, shape, np.dtype(dtype)
        self._nbytes = math.prod(shape) * self.dtype.itemsize
        self.address = int(device.call("cuMemAlloc", max(self._nbytes, 1)))
        device.release_with(self, "cuMemFree", self.address)

    @classmethod
    def of(cls, device: Device, array: np.ndarray) -> "DeviceArray":
        copy, array = cls(device, array.shape, array.dtype), np.asarray(array, order="C")
        if array.size:
            device.call("cuMemcpyHtoD", copy.address, array.ctypes.data, array.nbytes)
        return copy

    def zeroed(self) -> "DeviceArray":
        if self._nbytes:
            self._device.call("cuMemsetD8", self.address, 0, self._nbytes)
        return self

    def whole(self) -> np.ndarray:
        return self._filled(np.empty(self.shape, self.dtype), row=0)

    def row(self, number: int) -> np.ndarray:
        return self._filled(np.empty(self.shape[1:], self.dtype), number)

    def first_columns(self, count: int) -> np.ndarray:
        """`[:, :count]`, and no more of it crosses to the host."""
        if count == self.shape[1]:
            return self.whole()
        columns = np.empty((self.shape[0], count, *self.shape[2:]), self.dtype)
        for number, row in enumerate(columns):
            self._filled(row, number)
        return columns

    def _filled(self, array: np.ndarray, row: int) -> np.ndarray:
        if array.size:
            start = self.address + (row and row * self._nbytes // self.shape[0])
            self._device.call("cuMemcpyDtoH", array.ctypes.data, start, array.nbytes)
        return array


class Function:
    """The function "kernel" of some PTX, which the driver compiles for the device."""

    def __init__(self, device: Device, ptx: str) -> None:
        module = device.call("cuModuleLoadData", ptx.encode() + b"\0")
        device.release_with(self, "cuModuleUnload", module)
        self._device, self._handle = device, device.call("cuModuleGetFunction", module, b"kernel")

    def launch(self, blocks: int, block_size: int, parameters: Sequence[np.generic]) -> None:
        """It returns when all threads have ended."""
        cells = np.frombuffer(b"".join(x.tobytes().ljust(8, b"\0") for x in parameters), np.uint64)
        addresses = cells.ctypes.data + 8 * np.arange(len(cells), dtype=np.uint64)
        grid = blocks, 1, 1, block_size, 1, 1
        self._device.call("cuLaunchKernel", self._handle, *grid, 0, 0, addresses.ctypes.data, 0)
        self._device.call("cuStreamSynchronize", 0)

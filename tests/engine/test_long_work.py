import signal
import subprocess
import sys
import time

import pytest
from helpers import PRINT_PEAK, linux_only, small_env

import jaxbandits as jb

posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
SETUP = """
import jaxbandits as jb
env = jb.StochasticLinear([[1, 0], [0, 1], [0.5, 0.5]], [0.5, 0.25])
"""


@linux_only
@pytest.mark.wide
def test_peak_memory_does_not_grow_with_the_horizon():
    script = f"""
for horizon in 10**5, 10**7:
    jb.simulate(env, jb.LinUCB(), horizon=horizon, runs=8)
    {PRINT_PEAK}
"""
    short, long = map(int, subprocess.check_output([sys.executable, "-c", SETUP + script]).split())
    assert long < 1.03 * short  # even one byte for each round of each run would add 80 MB


@posix_only
@pytest.mark.wide
def test_ctrl_c_stops_work_that_would_take_days():
    script = """
import signal, threading
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    jb.simulate(env, jb.LinUCB(), horizon=10**9, runs=10**4, progress=True)
except KeyboardInterrupt:
    print(sum(thread.name.startswith("ThreadPool") for thread in threading.enumerate()), "workers")
print(jb.simulate(env, jb.LinUCB(), horizon=5, runs=2).regret.shape)
"""
    command = [sys.executable, "-c", SETUP + script]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as child:
        try:
            shown = b""
            while b"M/10.0T" not in shown and child.poll() is None:
                shown += child.stderr.read1()
            child.send_signal(signal.SIGINT)
            output, _ = child.communicate(timeout=120)
        finally:
            child.kill()
    assert output.decode().splitlines() == ["0 workers", "(2, 5)"]


@posix_only
@pytest.mark.parametrize(
    "call",
    [
        pytest.param("moving(None), jb.LinUCB()", marks=pytest.mark.wide),
        pytest.param("moving(None), jb.BestFixed(), checkpoint='saved'", marks=pytest.mark.slow),
        pytest.param("moving, jb.LinUCB()", marks=pytest.mark.slow),
        pytest.param("moving(None), jb.LinTS(), backend='xla'", marks=pytest.mark.slow),
    ],
)
def test_ctrl_c_stops_a_pass_over_a_theta_function(call, tmp_path):
    script = f"""
import os, signal, sys, threading, time, jax.numpy as jnp
signal.signal(signal.SIGINT, signal.default_int_handler)
def moving(key):
    return jb.StochasticLinear(env.actions, lambda t: jnp.sin(t * jnp.array([1.0, 0.3])))
def interrupt():
    while not any(thread.name.endswith("(settle)") for thread in threading.enumerate()):
        time.sleep(0.1)
    time.sleep(0.5)
    print(time.time())
    os.kill(os.getpid(), signal.SIGINT)
threading.Thread(target=interrupt, daemon=True).start()
try:
    jb.simulate({call}, horizon=2 * 10**9, runs=1)
except KeyboardInterrupt:
    print("stopped")
"""
    command = [sys.executable, "-c", SETUP + script]
    sent, said = subprocess.check_output(command, cwd=tmp_path, timeout=120).split()
    assert said == b"stopped" and time.time() - float(sent) < 10  # the passes take minutes


@pytest.mark.parametrize(("progress", "shown"), [(True, True), (False, False), (None, False)])
def test_progress_bar(capsys, progress, shown):
    jb.simulate(small_env(), jb.LinUCB(), horizon=[100, 300], runs=5, progress=progress)
    assert ("2.00k/2.00k" in capsys.readouterr().err) == shown

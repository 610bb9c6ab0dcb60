import re
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import shared_file
from openpyxl.chart import BarChart
from openpyxl.worksheet.formula import ArrayFormula

import jaxbandits as jb
from jaxbandits.io import files

CLEAN = "tv,web\n0.5,1\n-0.25,2\n1500.75,3\n"
VALUES = [[0.5, 1], [-0.25, 2], [1500.75, 3]]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n") + "\r\n,\r\n",
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",\n"),
        ",tv,web\n0,0.5,1\n1,-0.25,2\n2,1500.75,3\n",
        "tv;web\n0,5;1\n\u22120,25;2\n1.500,75;3",
        'tv,web\n0.5,1\n-2.5e-1,2\n"1,500.75",3',
    ],
)
def test_other_spellings_of_a_table_read_alike(saved, text):
    table = jb.read_table(saved(text))
    assert (list(table), table.to_numpy().tolist()) == (["tv", "web"], VALUES)


@pytest.mark.parametrize(
    ("text", "word"),
    [
        ("Spend in 2024\n\n" + CLEAN, "title"),
        ("Spend in 2024,\n" + CLEAN, "title"),
        (CLEAN.replace("2\n", "2\n\n"), "blank rows are left out: 4"),
        (CLEAN + "Total,6\n", "row 5, 'Total', is left out"),
        (CLEAN + "Grand Total,6\nAverage,2\n", "is left out; footer=False keeps it"),
    ],
)
def test_what_is_left_out_is_said(saved, text, word):
    with pytest.warns(UserWarning, match=word):
        assert jb.read_table(saved(text)).to_numpy().tolist() == VALUES


def test_a_header_is_told_from_data(saved):
    assert jb.read_table(saved(CLEAN[7:])).to_numpy().tolist() == VALUES
    years = saved(CLEAN.replace("tv,web", "2023,2024"))
    assert len(jb.read_table(years, header=False)) == 4
    assert jb.read_table(years, header=True, columns=["2024"])["2024"].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("-0.25", "o.25"), r"table\.csv, row 3, column 'tv': 'o.25'"),
        (CLEAN.replace("-0.25", "1e999"), "row 3, column 'tv'"),
        (CLEAN + "1,2,3\n", "row 5: it has 3 cells"),
        (CLEAN + "1\n", "row 5: it has 1 cells"),
        ("0.5,x\n1,2\n3,4\n", "text among numbers"),
        ("0.5,1\n1,2\n3,x\n", "row 3, column 1: 'x'"),
        ("a;b\n1,234;1\n2,500;2\n", "set decimal"),
        ("tv\n0,5\n1,25\n", "one number or two"),
        ("a,a\n1,2\n", "two columns named 'a'"),
        ("\n,\n", "is empty"),
        ("prix\u20ac,b\n1,2\n".encode("cp1252"), "save it as UTF-8"),
        ("price,b\n$1.50,2\n$3,4\n", "row 2, column 'price'.*no unit"),
    ],
)
def test_what_cannot_be_read_is_named(saved, text, cause):
    with pytest.raises(ValueError, match=cause):
        jb.read_table(saved(text))


def test_a_file_past_the_limit_is_refused_unread(saved):
    with (path := saved("")).open("wb") as file:
        file.truncate(files.MAX_BYTES + 1)
    with pytest.raises(ValueError, match="the limit is 256 MiB"):
        jb.read_table(path)


def test_a_workbook(tmp_path):
    book = openpyxl.Workbook()
    for row in [["Spend"], [], ["TV", "web"], *VALUES]:
        book.active.append([None, *row])
    book.create_sheet("notes").append(["by hand"])
    book.save(tmp_path / "book.xlsx")
    with pytest.warns(match="only 'Sheet' holds numbers"), pytest.warns(match="title"):
        assert len(jb.read_table(tmp_path / "book.xlsx")) == 3
    book["notes"].append([2024])
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match="name one with sheet"):
        jb.read_table(tmp_path / "book.xlsx")
    with pytest.warns(UserWarning, match="title"):
        table = jb.read_table(tmp_path / "book.xlsx", sheet="Sheet", columns=["tv", 1])
    assert (table.index.tolist(), table.to_numpy().tolist()) == ([4, 5, 6], VALUES)


@pytest.mark.filterwarnings("error")
def test_real_files_load_as_they_are():
    penguins = jb.read_table(shared_file("penguins.csv"))
    assert penguins.shape == (344, 8) and penguins.isna().sum().sum() == 19
    assert np.nanmax(penguins["body_mass_g"]) == 6300


def test_a_row_that_sums_up_the_others_is_refused_until_footer_settles_it(saved):
    logs = pd.DataFrame(np.random.default_rng(0).uniform(size=(30, 2)), columns=["tv", "web"])
    for last in logs.sum().round(2), logs.mean():
        path = saved(pd.concat([logs, last.to_frame().T]).to_csv(index=False))
        with pytest.raises(ValueError, match=r"row 32: .* Set footer=True"):
            jb.read_table(path)
        assert [len(jb.read_table(path, footer=x)) for x in (True, False)] == [30, 31]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text",
    [
        "a,b\n1,0\n0,1\n1,1\n",
        "a,b\n1,0\n0,1\n0.5,0.5\n",
        "grade,n\naverage,1\ngood,2\naverage,3\n",
        "grade,n\ngood,1\ngood,2\naverage,3\n",
        "x\n" + "".join(f"{2**i}\n" for i in range(11)),
        "x\n-3\n-2\n-1\n1\n2\n3\n0\n",
    ],
)
def test_a_last_row_that_only_resembles_a_total_is_data(saved, text):
    assert len(jb.read_table(saved(text))) == text.count("\n") - 1


def test_marks_of_a_missing_value(saved):
    table = jb.read_table(
        saved("a,b,c,d\n3,37.5,?,x\n4,38.5,20,?\n-999,-,?,-\n"), missing=["-", -999]
    )
    expected = {
        "a": [3, 4, None],
        "b": [37.5, 38.5, None],
        "c": [None, 20, None],
        "d": ["x", "?", None],
    }
    assert table.astype(object).where(table.notna(), None).to_dict("list") == expected
    assert np.isnan(jb.read_table(saved("3,37.5,?,1\n4,38.1,20,1\n")).iloc[0, 2])
    with pytest.raises(ValueError, match="name it with missing"):
        jb.read_table(saved("a,b\n1,2\n3,-\n"))


@pytest.mark.parametrize(
    "text",
    [
        "0\n0.5\n0.4\n0.3\n",
        pd.DataFrame(np.eye(3)).to_csv(index=False),
        "2019,2021,2023\n1,5,2\n7,3,1\n",
        "region,2023,2024\nnorth,5,2\nsouth,3,1\n",
        "0,50,100\n0.1,0.4,0.5\n",
    ],
)
def test_numbers_that_may_be_a_header_are_refused_until_header_settles_it(saved, text):
    with pytest.raises(ValueError, match=r"row 1: .* Set header=True or header=False"):
        jb.read_table(saved(text))
    rows = [len(jb.read_table(saved(text), header=x)) for x in (False, True)]
    assert rows == [text.count("\n"), text.count("\n") - 1]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("text", ["1,0\n0.6,0.8\n", "2,2\n0.5,0.5\n", "1,2,yes\n3,4,yes\n"])
def test_numbers_that_cannot_be_a_header_are_data(saved, text):
    assert len(jb.read_table(saved(text))) == 2


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("separator", [" ", ",", "\t"])
@pytest.mark.parametrize("names", [["price"], ["price", "quality"]])
def test_what_numpy_saves_keeps_its_names_and_every_digit(tmp_path, separator, names):
    values = np.random.default_rng(0).normal(size=(5, len(names)))
    np.savetxt(tmp_path / "a.txt", values, delimiter=separator, header=separator.join(names))
    table = jb.read_table(tmp_path / "a.txt")
    assert (list(table), table.to_numpy().tolist()) == (names, values.tolist())


def test_a_column_may_label_the_rows(saved):
    table = jb.read_table(saved("Day,tv,web\nb,1,2\na,3,4\n"), index="day", columns="web")
    assert table.to_dict() == {"web": {"b": 2, "a": 4}}
    for labels in ["01234", "1234"], ["NA", "EU"], [7, 9], ["1", "2", "NA"], ["2024.1", "2024.10"]:
        path = saved(pd.Series(0.5, labels, name="x").to_csv())
        assert jb.read_table(path, index=0).index.tolist() == labels
    assert jb.read_table(saved("t;x\n0,5;1,5\n1;2\n"), index="t").index.tolist() == [0.5, 1]


def far_down(saved, odd, separator):
    """The odd line is row 602, past the rows that settle the layout."""
    lines = ["a,b,c", *["0.25,y,7"] * 600, odd, "0.5,z,1"]
    return saved("\r\n".join(lines).replace(",", separator))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(
    ("odd", "row"),
    [
        ("1.5,x,2", [1.5, "x", 2]),
        (" 1.5 , x , 2 ", [1.5, "x", 2]),
        ("1.5,x,2,,", [1.5, "x", 2]),
        ("1.5,x,", [1.5, "x", None]),
        ("NA,NA,NA", [None, None, None]),
        ("Null,007,?", [None, "007", None]),
        ('1.5,"a\r\nb",', [1.5, "a\nb", None]),
        ("1 500.5,x,2.5", [1500.5, "x", 2.5]),
    ],
)
def test_an_odd_row_far_down_a_file_is_read(saved, separator, odd, row):
    table = jb.read_table(far_down(saved, odd, separator))
    rows = table.astype(object).where(table.notna(), None).loc[601:].to_numpy().tolist()
    assert rows == [[0.25, "y", 7], row, [0.5, "z", 1]]


@pytest.mark.parametrize("odd", ["", "  ", ",,", '"","",""', ",,,,"])
def test_a_blank_row_far_down_a_file_is_left_out(saved, odd):
    with pytest.warns(UserWarning, match="blank rows are left out: 602$"):
        table = jb.read_table(far_down(saved, odd, ","))
    assert table["c"].loc[601:].to_dict() == {601: 7, 603: 1} and table["c"].dtype == int


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize(
    ("odd", "cause"),
    [
        ("NA", "row 602: it has 1 cells"),
        ("1.5,x", "row 602: it has 2 cells"),
        ('1.5,"a\nb",2\n1.5,x', "row 603: it has 2 cells"),
        ("1.5,x,2,3", "row 602: it has 4 cells"),
        ("inf,x,2", "row 602, column 'a': 'inf'"),
        ("True,x,2", "row 602, column 'a': 'True'"),
        ('1.5,x,"2,5"', "row 602, column 'c'"),
        ('1.5,"x,2', "unclosed quote"),
    ],
)
def test_a_mistake_far_down_a_file_is_named(saved, separator, odd, cause):
    with pytest.raises(ValueError, match=cause):
        jb.read_table(far_down(saved, odd, separator))


def test_a_decimal_mark_that_first_shows_far_down_is_found_or_asked_for(saved):
    whole = "a;b\n" + "1;2\n" * 600
    assert jb.read_table(saved(whole + "1,5;1.234\n")).iloc[-1].tolist() == [1.5, 1234]
    with pytest.raises(ValueError, match=r"row 602, column 'b': '1\.234' could be read two ways"):
        jb.read_table(saved(whole + "1;1.234\n"))
    with pytest.raises(ValueError, match="save it as UTF-8"):
        jb.read_table(saved((whole * 9 + "1;\u20ac\n").encode("cp1252")))


def test_a_column_that_is_not_asked_for_does_not_settle_the_decimal_mark(saved):
    path = saved("version;x\n1.2;0,5\n1.3;1,234\n1.4;0,5\n")
    assert jb.read_table(path, columns="x")["x"].tolist() == [0.5, 1.234, 0.5]


def test_a_long_table_with_a_total_keeps_every_digit(saved):
    """pandas parses it in chunks, and the word makes text of the last chunk alone."""
    values = np.random.default_rng(0).normal(size=(9000, 70))
    values[:, 1:] = values[:, 1:].round()
    text = pd.DataFrame(values).add_prefix("x").to_csv(index=False) + "Total" + ",0" * 69
    with pytest.warns(UserWarning, match="row 9002, 'Total', is left out"):
        np.testing.assert_array_equal(jb.read_table(saved(text)), values)


def workbook(path, rows, merged=()):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    for area in merged:
        book.active.merge_cells(area)
    book.create_chartsheet().add_chart(BarChart())
    book.save(path)
    return path


def test_a_cell_stored_as_a_number_is_that_number(tmp_path):
    path = workbook(tmp_path / "a.xlsx", [["a", "b"], [1.234, 0], ["1,5", 0]])
    assert jb.read_table(path).to_numpy().tolist() == [[1.234, 0], [1.5, 0]]


def test_a_cell_with_no_value_of_its_own_is_filled_or_refused_by_name(tmp_path):
    rows = [["Sales"], ["region", "a", "b", "c"], ["N", 1, 2, "=B3*2"], [None, None, 4, "=B4*2"]]
    path = workbook(tmp_path / "a.xlsx", rows, ["A1:D1", "A3:A4", "B3:B4"])
    with pytest.warns(UserWarning, match="title"):
        table = jb.read_table(path, columns=["region", "b"])
        assert table.to_numpy().tolist() == [["N", 2], ["N", 4]]
        with pytest.raises(ValueError, match=r"row 4, column 'a': .* merged cells B3:B4"):
            jb.read_table(path, columns="a")
        with pytest.raises(
            ValueError, match=r"row 3, column 'c': .* formula that was not computed"
        ):
            jb.read_table(path, columns="c")


def with_saved_values(path, value, settings):
    """The workbook with that value for every formula, and those settings of its calculation."""
    with zipfile.ZipFile(path) as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in parts.items():
            text = re.sub(r"</f><v ?(/>|></v>)", f"</f><v>{value}</v>", text)
            archive.writestr(name, re.sub(r"<calcPr [^>]*>", f"<calcPr {settings}/>", text))
    return path


@pytest.mark.parametrize("settings", ['fullCalcOnLoad="1"', 'calcMode="manual" calcOnSave="0"'])
def test_formulas_that_were_never_computed_are_refused(tmp_path, settings):
    rows = [["a", "b", "c", "d"], [3, "=A2*2", ArrayFormula("C2:D2", "=A2:B2"), 0]]
    path = with_saved_values(workbook(tmp_path / "a.xlsx", rows), 0, settings)
    assert jb.read_table(path, columns="a")["a"].tolist() == [3]
    for column in "bcd":
        with pytest.raises(ValueError, match=f"row 2, column '{column}': .* not computed"):
            jb.read_table(path, columns=column)


@pytest.mark.parametrize("value", [0, 6])
def test_formulas_that_were_computed_are_read(tmp_path, value):
    path = workbook(tmp_path / "a.xlsx", [["a", "b"], [value / 2, "=A2*2"]])
    assert jb.read_table(with_saved_values(path, value, 'calcId="191029"'))["b"].item() == value


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("labels", [["web", "tv"], [7, 3], [0, 1], ["2024-01-08", "2024-01-01"]])
def test_the_labels_that_pandas_saves_come_back(tmp_path, labels):
    table = pd.DataFrame({"a": [0.5, 1.5], "b": [2.5, 0.25]}, labels)
    table.to_csv(tmp_path / "a.csv")
    table.to_excel(tmp_path / "a.xlsx")
    for path in tmp_path.iterdir():
        pd.testing.assert_frame_equal(jb.read_table(path), table)
        assert list(jb.read_table(path, columns=0)) == ["a"]


def test_an_unnamed_first_column_is_never_data(saved):
    path = saved('"","day","x"\n"1",2024-01-01,0.5\n"2",2024-01-02,1.5\n')
    with pytest.warns(UserWarning, match="no name, and is left out"):
        assert list(jb.read_table(path, index="day")) == ["x"]
    with pytest.raises(ValueError, match="no name: give it one"):
        jb.read_table(saved(",web\n0.5,1\n0.25,2\n"))


@pytest.mark.parametrize("rows_above", [0, 600])
def test_text_stays_text(saved, rows_above):
    cells = ['"na"', "na", "Nan", '"NA"', '"a ""NA"" b"', "NA", " NaN ", '""', '"sale"']
    lines = ["event,x", *['"na",1'] * rows_above, *(f'{x},"NA"' for x in cells), "sale,1"]
    table = jb.read_table(saved("\n".join(lines)))
    names = ["na", "na", "Nan", "NA", 'a "NA" b', "-", "-", "-", "sale", "sale"]
    assert table["event"].fillna("-").tolist() == ["na"] * rows_above + names
    assert table["x"].isna().sum() == len(cells)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("text", "last"),
    [
        ("AB_1   0.49  cp\nLONG_2  0.07  cp\n", ["LONG_2", 0.07, "cp"]),
        ("name x y kind\na 1 2 cp\nb 3 4 im\n", ["b", 3, 4, "im"]),
        ("red   small  1   ?  yes\nblue  large  2   ?  yes\n", ["blue", "large", 2, "-", "yes"]),
        ('18.0   8   3.5\t"old car"\n15.0   6   ?  \t"old car"\n', [15, 6, "-", "old car"]),
        ("place\n12 High Street\n3 Low Road\n", ["3 Low Road"]),
    ],
)
def test_columns_aligned_by_spaces(saved, text, last):
    table = jb.read_table(
        saved(text, "uci.data"), header=text.startswith(("name", "place")) or None
    )
    assert table.astype(object).fillna("-").iloc[-1].tolist() == last and len(table) == 2


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16"])
def test_another_encoding_is_asked_for_and_then_used(saved, encoding):
    path = saved("id|année\n1|Misérables, Les\n2|Léon\n3|\n".encode(encoding), "u.item")
    with pytest.raises(ValueError, match=r"not UTF-8 text: .* encoding='latin-1'"):
        jb.read_table(path)
    with pytest.raises(ValueError, match="unknown encoding: latni"):
        jb.read_table(path, encoding="latni")
    assert jb.read_table(path, encoding=encoding)["année"].tolist()[:2] == [
        "Misérables, Les",
        "Léon",
    ]

"""Which stretches of a text are taken for private values."""

import json
import re
import textwrap
from datetime import datetime
from urllib.parse import quote

import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from nbgate.masking import keys
from nbgate.masking.column_keys import column_keys, packed
from nbgate.masking.private_values import ValueMasker
from nbgate.masking.value_index import Column, ValueIndex
from nbgate.masking.verdicts import Origin

LONG = "12 Harbour Lane, Little Snoring, Norfolk, England"
TABLE = {
    "name": ["Björn O'Quillan", "Price", "Ann", "Ann Lee", 'Jo "Jay" Poe', "王小明", "NA", None],
    "address": [LONG, "Flat 3\nOld Mill Road", "x" * 300],
    "phone": ["+4791234567", "007.50"],
    "age": [41, 3],
    "salary": [52000.0, 61000.5],
    "born": [datetime(1990, 1, 2)],
}


def index_of(table, codec=None):
    parts = [column_keys(pa.array(v), n, codec) for n, v in enumerate(table.values())]
    return ValueIndex().plus(tuple(Column(name, False) for name in table), packed(parts))


def masked(text, index=None, *, may_be_private=True, **origin):
    origin = Origin(may_be_private, output=text, **origin)
    return ValueMasker(index or index_of(TABLE), b"salt", origin, asking=True).text(text)


def columns(text, *more, **origin):
    """With each placeholder as `<column>`."""
    return re.sub(r"\[private#(\w+)\.\w+\]", r"<\1>", masked(text, *more, **origin))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Ann Lee and Ann, not Anna", "<name> and <name>, not Anna"),
        ("ANN LEE, ann lee; Ann_2024.csv", "<name>, <name>; <name>_2024.csv"),
        (json.dumps(["Björn O'Quillan", "王小明"]), '["<name>", "<name>"]'),
        (json.dumps(json.dumps('a\nJo "Jay" Poe')), '"\\"a\\\\n<name>\\""'),
        (repr("Björn O'Quillan".encode()), 'b"<name>"'),
        ("Björn O&#x27;Quillan", "<name>"),
        (quote("Björn O'Quillan", safe="'"), "<name>"),
        ('"Jo ""Jay"" Poe",1', '"<name>",1'),
        ("\x1b[1mAnn\x1b[0m Lee!", "\x1b[1m<name>!"),
        ("客户王小明先生", "客户<name>先生"),
        (f"{LONG},5", "<address>,5"),
        (f"0  {LONG[:40]}...  5", "0  <address>...  5"),
        (f"| {LONG[:20]}… |", "| <address>… |"),
        (
            "1,Ann Le\n[… 9 characters left out …]\nnn Lee,2",
            "1,<part>\n[… 9 characters left out …]\n<part>,2",
        ),
        ("Old Mill Road", "<address>"),
        ("x" * 300, "<address>"),
        ("4791234567.0 +4791234567", "<phone> <phone>"),
        ("1990-01-02 00:00:00", "<born> 00:00:00"),
        ("9,41,52000.00,61000.50,7.5,410,0.41", "9,<age>,<salary>,<salary>,<phone>,410,0.41"),
        ("salary\n52,000", "salary\n<salary>"),
        ("age\n41\n3 rows, 1 column. Exit code 3.", "age\n<age>\n3 rows, 1 column. Exit code 3."),
        ("41\n(41, 3)\nrows: 3", "<age>\n(41, 3)\nrows: 3"),
        ("Ann Lee is 41", "<name> is <age>"),
        ("02/01/1990, Jan 2, 1990 or 2 January 1990", "<born>, <born> or <born>"),
        ("631238400000 631324800000 date(1990, 1, 2)", "<born> 631324800000 date(<born>)"),
        ("age 2020-01-03 10:41:41", "age 2020-01-03 10:41:41"),
        ("The price is NA, says Price", "The price is NA, says <name>"),
    ],
    ids=range(27),
)
def test_a_value_is_found_however_a_program_prints_it(text, expected):
    assert columns(text) == expected
    assert masked(masked(text)) == masked(text)


@pytest.mark.parametrize(
    ("text", "request_", "expected"),
    [
        (
            "0  Björn  O'Quillan\n1    Jo        Poe",
            "",
            "0  <name>  <name>\n1    <name>        <name>",
        ),
        ("['Quillan', 'Kettle']", "", "['<name>', 'Kettle']"),
        ("the harbour is near", "", "the harbour is near"),
        ("['harbour', 'pier']", "df.address.str.lower()", "['<address>', 'pier']"),
        ("2,Björn O'Quil", "", "2,<name>"),
        ("['Snor', 'Snow']", "", "['<address>', 'Snow']"),
        ("Oslo,479123", "", "Oslo,<phone>"),
        ("4.791235e+09 4.791235e+11 5.791235e+09", "", "<phone> 4.791235e+11 5.791235e+09"),
        ("7 41\n9 3", "", "7 <age>\n9 <age>"),
        ("Oslo 41", "awk '{print $4, $6}'", "Oslo <age>"),
        ("41 Oslo\n3 Lima", "cut -f4 | uniq -c", "41 Oslo\n3 Lima"),
        ("id | years\n7 | 41", "", "id | years\n7 | <age>"),
        (f"{LONG[:37]} TOTAL 485.5", "", "<address> TOTAL 485.5"),
        (f"{LONG[:45].upper()} 485.5", "", "<address> 485.5"),
        (f"['{LONG[:36]}', 'Oslo']", "", "['<address>', 'Oslo']"),
    ],
    ids=range(15),
)
def test_what_ordinary_printing_leaves_of_a_value_is_found(text, request_, expected):
    assert columns(text, request=request_) == expected


@pytest.mark.parametrize(
    "text",
    [
        "city  count\nOslo     41",
        "   age\n3   50",
        "        age\ncount  41.0\n   3%  40.5",
        "@@ -3,41 +3,40 @@",
        "age,spend\n50,41",
        "age,qty\n50,1\n50,2\n50,3",
        "{'spend': 41, 'age': 50}",
        "a.csv: modified. 41 rows edited, in age (41).",
        "#   spend: 41 → 3 (3)",
    ],
    ids=range(9),
)
def test_counts_labels_and_public_columns_are_left(text):
    assert masked(text, request="df.age", public=frozenset({"spend"})) == text


@pytest.mark.parametrize(
    "text",
    [
        "   age\n0   41",
        "     spend\nage       \n41       5",
        "          x\nspend     5\n  qty     7\n  age    41",
        "age\n1    5\n2    5\n3    5",
    ],
    ids=range(4),
)
def test_a_number_in_an_index_or_a_turned_table_is_still_found(text):
    assert columns(text, public=frozenset({"spend"})).count("<age>") == 1


@given(st.lists(st.text(st.characters(categories="LN") | st.sampled_from(" -…"), max_size=40)))
def test_the_keys_of_a_columns_words_are_those_that_a_word_is_searched_by(values):
    values = [f"Id {value} z" for value in values]
    index = index_of({"name": pa.array(["skipped", *values], pa.string())[1:]})
    words = re.findall(r"[^\W_]+", keys.fold(" ".join(values)))
    assert [word for word in words if not index.word_tags(word)] == []
    assert not index.word_tags("skipped")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("0  ingrid.v...  +47 913 ...  Oslo", "0  <email>...  <phone> ...  Oslo"),
        ('{"city":"Oslo","phone":"+47 913 8', '{"city":"Oslo","phone":"<phone>'),
        ("Oslo,ingrid.v@exa", "Oslo,<email>"),
        ("Installing...  done", "Installing...  done"),
        ("Oslo,+47 555 82", "Oslo,+47 555 82"),
        ("Oslo,913.82", "Oslo,913.82"),
    ],
)
def test_a_cut_cell_is_masked_though_its_words_are_small(text, expected):
    index = index_of({"email": ["ingrid.v@example.org"], "phone": ["+47 913 82 220", "913 82 221"]})
    assert columns(text, index) == expected


@pytest.mark.parametrize(
    ("value", "printed"),
    [
        ("51,234", "51234"),
        ("1,120.55", "1120.55"),
        ("-1.120,50", "1120.5"),
        ("1.234.567", "1234567.0"),
        ("51\u00a0234", "51234"),
        ("51'234", "51234"),
    ],
)
def test_a_number_is_found_without_its_separators_of_thousands(value, printed):
    assert columns(printed, index_of({"pay": [value]}), may_be_reshaped=False) == "<pay>"


def test_a_point_is_no_separator_of_thousands_beside_other_decimals():
    assert columns("51234 51.234", index_of({"pay": [51.234, 1.5]})) == "51234 <pay>"


def test_a_boolean_is_masked_in_its_column_and_not_in_a_public_one():
    index, public = index_of({"ill": [True, False]}), frozenset({"id", "paid"})
    text = "id,ill,paid\n1,True,True\n2,false,False"
    assert columns(text, index, public=public) == "id,ill,paid\n1,<ill>,True\n2,<ill>,False"
    assert columns("It is true", index) == "It is true"
    assert columns("Row(ill=True, index=False)", index) == "Row(ill=<ill>, index=False)"


def test_a_cell_that_a_reading_tool_cut_short_is_masked():
    assert columns(f"| {LONG[:20]}… |", may_be_reshaped=False) == "| <part>… |"


def test_a_word_or_small_number_is_left_in_text_that_is_not_from_the_data():
    text = "Price,41,Ann Lee,4791234567"
    assert columns(text, may_be_private=False) == "Price,41,<name>,<phone>"


def test_what_the_call_names_or_counts_decides_for_a_number():
    assert columns("41", request="df.age[0]") == "<age>"
    assert columns("41", request="wc -l") == "41"
    assert columns("41", request="count(age)", totals=frozenset({"41"})) == "41"


def test_a_value_has_one_placeholder_and_no_two_share_one():
    found = masked("Ann Lee;ANN LEE;Ann;52000;52000.0").split(";")
    assert (found[0], found[3], len(set(found))) == (found[1], found[4], 3)


@given(st.from_regex(r"[+-]?[0-9]{1,4}([.,][0-9]{1,4})?", fullmatch=True))
def test_a_number_is_indexed_in_its_plain_spelling_too(number):
    plain = keys.plain_number(*keys.NUMBER.fullmatch(number).groups())
    assert index_of({"salary": [number, "1-2"]}).tags_of(plain)


def test_accents_are_found_composed_where_the_file_has_them_apart():
    assert columns("Jos\u00e9 Ruiz", index_of({"name": ["Jose\u0301 Ruiz"]})) == "<name>"


def test_a_code_page_that_is_printed_as_it_is_does_not_hide_a_value():
    text = "Björn O'Quillan".encode("cp1252").decode(errors="replace")
    assert columns(text, index_of(TABLE, "cp1252")) == "<name>"


def test_values_stay_known_through_many_versions_of_a_table():
    index, names = ValueIndex(), [f"Person {n}" for n in range(20)]
    for name in names:
        index = index.plus((Column("name", False),), packed([column_keys(pa.array([name]), 0)]))
    assert columns(";".join(names), index) == ";".join(["<name>"] * 20)


@given(st.lists(st.text(st.characters(categories="LN") | st.sampled_from(" .-@'"), max_size=40)))
def test_the_keys_of_a_column_are_those_that_a_text_is_searched_by(values):
    values = [f"Id {value.strip()}".strip() + " z" for value in values]
    index = index_of({"name": pa.array(["skipped", *values], pa.string())[1:]})
    assert [columns(value, index) for value in values] == ["<name>"] * len(values)
    assert all(len(keys.fold(value)) == len(value) for value in values)


WRAPPERS = {
    "fill": textwrap.fill,
    "quoted": lambda text, width: textwrap.indent(textwrap.fill(text, width), "  > "),
    "repr": lambda text, width: repr(textwrap.fill(text, width)),
    "list": lambda text, width: repr(textwrap.wrap(text, width)),
    "crlf": lambda text, width: "\r\n".join(textwrap.wrap(text, width)),
    "fold": lambda text, width: "\n".join(re.findall(f".{{1,{width}}}", text)),
}


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize(
    "phone", ["+47 912 34 567", "(555) 012-3456", "555-012-3456", "06 12 34 56 78", "+4791234567"]
)
def test_a_value_is_masked_wherever_wrapping_splits_it(phone, wrapper):
    index = index_of({"phone": [phone]})
    for width in range(16, 42):
        text = WRAPPERS[wrapper](f"Please call her back on {phone} today", width)
        found = columns(text, index, may_be_private=False)
        assert not re.search(r"\d", found), text
        assert (found.count("\n"), "Please" in found) == (text.count("\n"), True)


def test_each_piece_of_a_wrapped_value_gets_the_placeholder_of_the_whole():
    index = index_of({"phone": ["06 12 34 56 78"]})
    mask = masked("06 12 34 56 78", index)
    assert masked("on 06 12\n34 56\n  78 today", index) == f"on {mask}\n{mask}\n  {mask} today"


def test_the_ends_of_two_rows_do_not_make_a_value():
    index = index_of({"id": ["C123456", "C1234567"], "pay": [1234567]})
    assert columns("6 C123456\n7 x", index, may_be_private=False) == "6 <id>\n7 x"
    assert columns("123\n4567", index, may_be_private=False) == "123\n4567"


def test_a_long_number_is_masked_where_a_count_could_stand_too():
    text = '{"phone":4791234567}\ncode 4791234567\n4791234567 lines'
    assert columns(text, may_be_private=False) == text.replace("4791234567", "<phone>")

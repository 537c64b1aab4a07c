# ruff: noqa: RUF001
import gzip
import io
import pickle
import random
import struct

import pytest

from nbgate.texts.binary import HEAD_BYTES, Binary
from nbgate.texts.reader import CHUNK_BYTES, TextReader
from nbgate.texts.splice import Splice, TextFile, Unspliceable

LEGACY = [
    ("cp1252", "name,city\nJosé,Zürich\n"),
    ("cp1252", "café\n"),
    ("cp1252", "price\n5 €\n"),
    ("cp1252", "It’s “fine” – really…\n"),
    ("cp1252", "id,name\n1,François\n2,Åsa\n3,Müller\n4,Peña\n5,João\n6,Søren\n"),
    ("cp1252", "Größe;Straße\n1;2\n"),
    ("cp1252", "Adélie,£5\n"),
    ("cp1252", "città,perché,così\n"),
    ("cp1252", "Þórður,Ísland\n"),
    ("cp1252", "crème brûlée\n"),
    ("cp1252", "São Paulo,ação\n"),
    ("cp1250", "miasto;ludność\nŁódź;670000\nGdańsk;470000\nWrocław;640000\n"),
    ("cp1250", "jméno;město\nDvořák;Plzeň\nNěmec;České Budějovice\n"),
    ("iso8859_2", "miasto;ludność\nŁódź;670000\nŚląsk;470000\n"),
    ("cp1254", "şehir;nüfus\nİstanbul;15\nMuğla;1\nDiyarbakır;2\n"),
    ("cp1251", "город;население\nМосква;12\nКазань;1\n"),
    ("koi8_r", "город;население\nМосква;12\nКазань;1\n"),
    ("cp866", "город;население\nМосква;12\nКазань;1\n"),
    ("cp1253", "πόλη;πληθυσμός\nΑθήνα;3\nΘεσσαλονίκη;1\n"),
    ("cp932", "都市,人口\n東京,1400\n大阪,880\nさいたま,130\n"),
    ("gbk", "城市,人口\n北京,2100\n上海,2400\n广州,1800\n"),
    ("big5", "城市,人口\n臺北,260\n高雄,270\n臺中,280\n"),
    ("cp949", "도시,인구\n서울,950\n부산,340\n"),
    ("cp1255", "עיר,אוכלוסייה\nירושלים,9\nחיפה,3\n"),
    ("cp1256", "المدينة,السكان\nالقاهرة,9\nالرياض,7\n"),
    ("cp1257", "miestas\nKlaipėda\nŠiauliai\nPanevėžys\n"),
]
MISREAD = [
    ("cp1252", "temp °C;µg/m³\n12;3\n"),
    ("cp1252", "naïve\n"),
    ("cp1252", "id;name\n1;£\n"),
    ("mac_roman", "name,city\nJosé,Zürich\nFrançois,Besançon\n"),
]
UNICODE = ["a,b", "Zoë,🐧\r\n1,2\r\n", "都市\n東京一\n", "город\nМосква\n"]


@pytest.mark.parametrize(
    ("codec", "bom"),
    [("utf-8", ""), ("utf-8", "\ufeff"), ("utf-16-le", "\ufeff"), ("utf-16-be", "\ufeff")],
)
@pytest.mark.parametrize("text", UNICODE)
def test_utf8_is_read_and_so_is_utf16_with_a_bom(codec, bom, text):
    file = TextFile.decode((bom + text).encode(codec))
    assert (file.text, file.encoding.codec, file.encoding.guessed) == (text, codec, False)


@pytest.mark.parametrize("codec", ["utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be", "utf-32"])
@pytest.mark.parametrize("text", UNICODE)
def test_utf32_and_utf16_with_no_bom_are_refused_and_not_misread(codec, text):
    with pytest.raises(Binary):
        TextFile.decode(text.encode(codec))


@pytest.mark.parametrize(("codec", "text"), MISREAD)
def test_a_wrong_guess_is_marked_as_a_guess_and_an_edit_keeps_the_other_bytes(codec, text):
    file = TextFile.decode(f"old {text}".encode(codec))
    assert file.encoding.guessed
    assert file.spliced([Splice(0, 3, "new!")]).content == f"new! {text}".encode(codec)


def test_utf8_is_recognised_from_a_sample_that_ends_in_half_a_character():
    file = TextFile.decode(("東京 " * CHUNK_BYTES).encode())
    assert file.encoding.codec == "utf-8"


@pytest.mark.parametrize(("codec", "text"), LEGACY)
@pytest.mark.parametrize("rows", [0, 200_000])
def test_a_legacy_code_page_is_recognised_however_late_it_shows(codec, text, rows):
    text = "12,3.5\n" * rows + text
    file = TextFile.decode(text.encode(codec))
    assert file.text[-100:] == text[-100:]
    assert file.encoding.guessed


@pytest.mark.parametrize(
    "value", ["José", "città", "Zoë", "Île", "×", "±2", "–", "…", "°C", "m²", "Þór", "Søren"]
)
def test_one_western_value_that_fills_a_column_is_windows_1252(value):
    text = "id;name\n" + "".join(f"{n};{value}\n" for n in range(50))
    assert TextFile.decode(text.encode("cp1252")).text == text


@pytest.mark.parametrize("tail", ["é".encode(), b"\r\n"])
def test_a_character_or_line_end_may_straddle_two_chunks(tail):
    filler = b"x" * (HEAD_BYTES + CHUNK_BYTES - 1)
    text = "".join(TextReader(io.BytesIO(filler + tail + b"y")).lines())
    assert text[len(filler) :] == tail.decode().replace("\r", "") + "y"


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\x89PNG\r\n\x1a\n", "PNG"),
        (gzip.compress(b"a,b"), "gzip"),
        (pickle.dumps([1]), "pickle"),
        (b"%PDF-1.7\nplain", "PDF"),
        (random.Random(1).randbytes(4000), "unknown"),
        (struct.pack("<200h", *range(200)), "unknown"),
        (bytes(100), "unknown"),
        (b"abc\0def", "unknown"),
    ],
    ids=range(8),
)
def test_binary_data_is_named(content, kind):
    with pytest.raises(Binary, match=kind):
        TextFile.decode(content)


@pytest.mark.parametrize(
    "text",
    ["", "PAR1,PAR2\n", "BMI,é\n", "\x1b[31mred\x1b[0m\n", "a\x01b\x01c\n", "a,b\n" * 50 + "\0\n"],
)
def test_odd_text_is_still_text(text):
    assert TextFile.decode(text.encode()).text == text


@pytest.mark.parametrize(
    "around",
    [
        "éé ü".encode() + b"\xff",
        b"caf\xe9 \x81",
        "東京と大阪の人口です".encode("cp932") + b"\xfb\xfc",
    ],
)
def test_a_splice_keeps_bytes_that_would_not_survive_decoding(around):
    file = TextFile.decode(around + b" old " + around)
    start = file.text.index("old")
    assert file.spliced([Splice(start, start + 3, "new!")]).content == around + b" new! " + around


def test_utf16_cut_in_half_a_character_can_be_read_but_not_spliced():
    file = TextFile.decode("\ufeffabc".encode("utf-16-le")[:-1])
    assert file.text == "ab\ufffd"
    with pytest.raises(Unspliceable):
        file.spliced([Splice(0, 1, "x")])

"""Client encodings and string syntax, where a proxy could read a statement otherwise than the engine."""

from ..messages import COPY_DONE, SYNC, copy_data, extended, query
from ..script import script


def speak(c, codec, word):
    """`word` as a value, a name and a comment, before an error's position, and in COPY."""
    for sql in (
        f"UPDATE t SET name = '{word}' WHERE id = 1 RETURNING name, length(name), card AS {word}",
        f"SELECT E'{word}', card FROM t \"{word}\" /* {word} */ WHERE name = E'{word}' -- '",
        f"SELECT '{word}', * FROM t WHERE {word} = 1",
    ):
        c.query(sql.encode(codec))
    c.ask(extended("SELECT id FROM t WHERE name = $1", word.encode(codec)), SYNC)
    c.ask(query("COPY t (id, name) FROM STDIN"), until="G")
    c.ask(copy_data(f"4\t{word}\n".encode(codec)), COPY_DONE)


@script("42703", client_encoding="LATIN1")
def latin1(c):
    speak(c, "latin-1", "déjà")


@script("42703", client_encoding="GBK")
def gbk(c):
    speak(c, "gbk", "员工誠")  # its last byte is a backslash's


@script("42703")
def sjis(c):
    c.query("SET client_encoding = 'SJIS'")
    speak(c, "shift_jis", "ｱソ表")  # two of these end in a backslash's byte


@script("22021 22021 22P05")
def text_that_does_not_fit_the_encoding(c):
    c.query(b"SELECT '\xff' FROM t", "SET client_encoding = GBK", b"SELECT card FROM t -- \x81")
    c.query("SET client_encoding = LATIN1", "SELECT chr(21592) FROM t")


@script()
def an_encoding_changes_within_a_pipeline(c):
    sql = "SELECT E'表', card FROM t WHERE id = 1 -- '"
    c.ask(query("SET client_encoding = SJIS"), query(sql.encode("shift_jis")), until="ZZ")
    c.ask(extended("SET client_encoding = UTF8"), extended(sql), SYNC)
    c.query("BEGIN; SET LOCAL client_encoding = SJIS")
    c.ask(query("END"), query(sql), until="ZZ")


@script()
def string_syntax(c):
    c.query(
        r"SELECT 'a\', card FROM t WHERE id = 1 -- '",
        r"SELECT E'a\'', U&'\0041', U&'!0042' UESCAPE '!', $a$ $b$ ' $a$, B'01', X'f' FROM t WHERE id = 1",
        "SELECT 'a'\n'b', E'c'\n'\\'', card FROM t WHERE id = 1",
        r'SELECT U&"c\0061rd" FROM U&"\0074" WHERE id = 1',
    )


AMBIGUOUS = r"SELECT 'a\', card FROM t WHERE id = 1 --', name FROM t WHERE id = 2"


@script(options="-c standard_conforming_strings=off")
def backslashes_escape_from_the_start(c):
    c.query(AMBIGUOUS, "SET escape_string_warning = off", r"UPDATE t SET name = 'a\tb\\' WHERE id = 1")
    c.ask(extended(AMBIGUOUS), SYNC)


@script()
def backslashes_change_their_meaning(c):
    c.query(AMBIGUOUS, f"SET standard_conforming_strings = off; {AMBIGUOUS}", AMBIGUOUS)
    c.ask(query("RESET standard_conforming_strings"), query(AMBIGUOUS), until="ZZ")
    switch = "SELECT set_config('standard_conforming_strings', 'off', true)"
    c.ask(extended(switch), extended(AMBIGUOUS), SYNC, extended(AMBIGUOUS), SYNC, until="ZZ")

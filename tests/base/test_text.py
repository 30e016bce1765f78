from pathlib import Path

from cic.base.lines import LineSplitter, Tail
from cic.base.paths import relocate, shown


def test_an_endless_line_is_cut_and_the_next_is_whole():
    lines = LineSplitter(5)

    chunks = (b"ab", b"cdefg", b"hij", b"k\nx\n\ny", b"z\n")

    assert [line for chunk in chunks for line in lines.feed(chunk)] == [b"abcde", b"x", b"", b"yz"]


def test_a_tail_keeps_the_end():
    tail = Tail(4)
    for chunk in (b"abc", b"def"):
        tail.feed(chunk)

    assert tail.text == "cdef"


def test_odd_names_are_shown_on_one_line():
    assert shown(b"a\nb\xff\x1b") == r"a\nb\xff\x1b"


def test_a_folder_is_relocated_but_not_its_namesakes():
    text = "-I/a b/t/x file:///a%20b/t/x /a b/t. /a b/tree /a b/t.old"

    moved = relocate(text, {Path("/a b/t"): Path("/n w")}, is_unique=True)

    assert moved == "-I/n w/x file:///n%20w/x /n w. /a b/tree /a b/t.old"

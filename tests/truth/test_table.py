import pytest

from appliance.errors import UsageError
from appliance.truth.table import read_table

PLAIN = "file,label,start_s,end_s\nKüche 1.mp4,fall,75.5,3600\nb.mp4,fight,,\n"
ROWS = [("Küche 1.mp4", "fall", 75.5, 3600), ("b.mp4", "fight", None, None)]
HEADER = "file;label;start_s;end_s\n"


def read(folder, content):
    (path := folder / "t.csv").write_bytes(content.encode() if type(content) is str else content)
    return [(row.file, row.label, row.start_s, row.end_s) for row in read_table(path)]


@pytest.mark.parametrize(
    "content",
    [
        *(PLAIN.encode(encoding) for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252")),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", " , ").replace("\n", "\r\n"),
        PLAIN.replace("ü", "u\N{COMBINING DIAERESIS}"),
        "sep=;\n" + PLAIN.replace(",", ";").replace("75.5", "75,5"),
        "Falls in May, by file,,\n\n" + PLAIN.replace("\n", ",,\n,,,\n") + "# checked twice",
        PLAIN.partition("\n")[2],
        PLAIN.replace("end_s\n", "end_s\n,,s,s\n") + "Total,,75.5,3600",
        PLAIN.replace("b.mp4", "file,label,start_s,end_s\nb.mp4"),
        PLAIN.replace("75.5,3600", "1:15.5,01:00:00").replace(",,", ",-,N/A"),
        PLAIN.replace("75.5,3600", '"75,5 s","3,600.00"').replace(",,", ""),
        'Note,End (s),Start time,Label,File name\n"two\nlines, ""x""",3600,75.5,fall,Küche 1.mp4\n'
        ",,,fight,b.mp4",
    ],
)
def test_table_reads_the_same_however_it_was_saved(tmp_path, content):
    assert read(tmp_path, content) == ROWS


def test_other_rows_settle_what_a_comma_before_three_digits_means(tmp_path):
    assert read(tmp_path, HEADER + "a.mp4;fall;4,125;6,5") == [("a.mp4", "fall", 4.125, 6.5)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (HEADER + "\na.mp4;fall;1,250;", ':3: "1,250" is ambiguous; write 1,2500 or 1250'),
        (HEADER + "a.mp4;fall;4,5;1.250", ':2: "1.250" is ambiguous'),
        (HEADER + "a.mp4;fall;-1;", ':2: "-1" is not a time'),
        (HEADER + "a.mp4;fall;inf;", ':2: "inf" is not a time'),
        (HEADER + "a.mp4;fall;1:75;", ':2: "1:75" is not a time'),
        (HEADER + "a.mp4;fall;9;3", ":2: it ends at 3, before it starts at 9"),
        (HEADER + "a.mp4;fall;;\n;fall;1;2", ":3: the file is missing"),
        (HEADER + "a.mp4;;1;2", ":2: it has a time but no label"),
        (HEADER + 'a.mp4;"fall;;\nb.mp4;fall;;', ":2: a quote is not closed"),
        (PLAIN.replace("75.5", "75,5"), ":2: more cells than headings"),
        (PLAIN.replace("start_s", "start_ms"), ':1: no column is headed "start_s"'),
        ("file,video,label", ':1: "file" and "video" could both be file'),
        ("", "no header"),
        ("file,start_s,end_s\na.mp4,1,2", 'no header names "file" and "label"'),
        (b"PK\3\4" + bytes(range(256)), "CSV"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused_by_line_and_cause(tmp_path, content, message):
    with pytest.raises(UsageError) as refusal:
        read(tmp_path, content)
    assert message in str(refusal.value)

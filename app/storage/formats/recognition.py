"""Tell a file's format from its first bytes, and failing that from its name."""

import re
from pathlib import PurePath

from app.matrices.loaded import Format
from app.storage.formats.base import unreadable

_SIGNATURES: dict[bytes, Format] = {
    rb"\x93NUMPY": "npy",
    rb"PK(\x03\x04|\x05\x06)": "npz",
    rb"(?s).{124}(\x00\x01IM|\x01\x00MI)": "mat",
    rb"(?s).{257}ustar(\x00|  \x00)": "tar",
    rb"(?s).{4}\x00{4}\{": "safetensors",
    # Version 4 has no signature, only a small type code and an imaginary flag in a header of five integers.
    rb"(?s)[\x00-\x34]\x00{3}.{8}[\x00\x01]\x00{3}[^\x00]\x00{3}": "mat",
    rb"(?s)\x00\x00[\x03\x04].{9}\x00{3}[\x00\x01]\x00{3}[^\x00]": "mat",
    rb"(?is)(\xef\xbb\xbf)?\s*%%|.*%MatrixMarket": "mtx",
}
_REFUSALS = {
    rb"\Z": "The file is empty. With curl, send it as --data-binary @FILE.",
    rb"MATLAB 7\.3|(?s:.{512})?\x89HDF": "This is MATLAB v7.3 or other HDF5, which is not read. In MATLAB, load it and "
    "save(FILE, '-v7'); in Python, read it with h5py and save it with numpy.save.",
    rb".*\r?\n[ 0-9]+\r?\n[RCPIQrcpiq][SUHZRsuhzr][AEae] +[0-9]": "This is Harwell-Boeing or Rutherford-Boeing, "
    "which is not read. Get the Matrix Market version, or convert it with scipy.io.hb_read and scipy.io.mmwrite.",
    rb"\x80[\x02-\x05]|\(?c(numpy|copy_reg|scipy)[\w.]*\n|\([ld]p0\n": "This is a Python pickle, which is never read. "
    "Save the array with numpy.save, or a sparse matrix with scipy.sparse.save_npz.",
    rb"# Created by Octave": "This is Octave's text format, which is not read. Use save('-v7', FILE).",
    rb"(RD[XA][23]\n)?X\n\x00": "This is an R data file, which is not read. Use write.csv or Matrix::writeMM.",
    rb"PAR1|ARROW1|\xd0\xcf\x11\xe0": "This is Parquet, Arrow or Excel, which is not read. Export it as CSV.",
    rb"(?i)--.*\r\ncontent-disposition": "This is a multipart form. Send the file itself: curl --data-binary @FILE.",
    rb"\xff\xfe|\xfe\xff": "The file is UTF-16 text. Save it as UTF-8.",
    rb'(\xef\xbb\xbf)?\s*(\[\s*\[|\{\s*")': "This is JSON. Send it as the matrix of a request, not as a file.",
    rb"(?i)\s*<(!doctype|html|\?xml)": "This is a web page, not a matrix; the download probably failed.",
}
_ENDINGS: dict[str, Format] = {
    ".gal": "gal",
    ".gwt": "gwt",
    ".kwt": "gwt",
    ".edges": "edges",
    ".edgelist": "edges",
    ".csv": "table",
    ".tsv": "table",
}


def recognise(head: bytes, filename: str | None) -> Format:
    for signature, file_format in _SIGNATURES.items():
        if re.match(signature, head):
            return file_format
    for signature, cause in _REFUSALS.items():
        if re.match(signature, head):
            raise unreadable(cause)
    if b"\0" in head:
        raise unreadable("The file's format is not recognised. /docs lists the formats that are read.")
    ending = PurePath(re.sub(r"\.(gz|bz2)$", "", (filename or "").lower())).suffix
    return _ENDINGS.get(ending) or _text_format(head)


def _text_format(head: bytes) -> Format:
    rows = [cells for line in head.removeprefix(b"\xef\xbb\xbf").splitlines() if (cells := line.split())]
    if len(rows) < 2 or not re.fullmatch(rb"[0-9]+|0 [0-9]+ .*[^-+.0-9eE ].*", b" ".join(rows[0])):
        return "table"
    if rows[0] == [b"3"] and [len(cells) for cells in rows[1:]] == [3, 3, 3]:
        raise unreadable(
            "Line 1 is '3', so this may be a GWT file, or a 3 × 3 table under its size. Read it with format=gwt, or "
            "remove that line."
        )
    formats: dict[int, Format] = {2: "gal", 3: "gwt"}
    return formats.get(len(rows[1]), "table")

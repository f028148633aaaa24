"""Shorthand for the JSON of common kinds."""

import base64

from tests.support.server import file_of, inline


def affine(matrix, **terms):
    return {"kind": "affine", "matrix": inline(matrix), **terms}


def file(content, **options):
    """Text, bytes or an array, as an inline file."""
    content = (
        content.encode() if isinstance(content, str) else content if isinstance(content, bytes) else file_of(content)
    )
    return {"kind": "file", "base64": base64.b64encode(content).decode(), **options}


def row_standardized(weights):
    return {"kind": "row_standardized", "matrix": inline(weights)}


def laplacian(adjacency, **options):
    return {"kind": "laplacian", "matrix": inline(adjacency), **options}


def kronecker(*factors):
    return {"kind": "kronecker", "factors": list(map(inline, factors))}


def low_rank(matrix, u, v=None):
    return {"kind": "low_rank", "matrix": inline(matrix), "u": file(u), "v": None if v is None else file(v)}


def ratio(numerator, denominator):
    return {"kind": "ratio", "numerator": inline(numerator), "denominator": inline(denominator)}

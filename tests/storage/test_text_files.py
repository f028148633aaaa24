import gzip

import numpy as np
import pytest

from tests.support.files import read_back
from tests.support.problems import assert_problem
from tests.support.specs import file, laplacian

MATRIX = np.array([[4.5, -1, 1500], [2, 3.25, 0], [7, 8, 0.5]])
CLEAN = "4.5,-1,1500\n2,3.25,0\n7,8,0.5\n"
LINES = CLEAN.splitlines()


def labelled(header, labels, delimiter=","):
    return "\n".join([header, *(f"{label},{line}" for label, line in zip(labels, LINES, strict=True))]).replace(
        ",", delimiter
    )


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.rstrip(),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "   ").replace("\n", " \n "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", "|"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,\n"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace(".", ","),
        CLEAN.replace(",", " ").replace(".", ","),
        "sep=;\n" + CLEAN.replace(",", ";"),
        '"4,5","-1","1500"\n"2","3,25","0"\n"7","8","0,5"\n',
        CLEAN.replace("1500", "+1.5D+03").replace("-", "−"),
        CLEAN.replace("1500", '"1,500.0"'),
        CLEAN.replace(",", ";").replace(".", ",").replace("1500", "1.500,00"),
        "a,b,c\n" + CLEAN,
        "# a b c\n% more\n" + CLEAN,
        "Stiffness, 2024\n\na,b,c\n" + CLEAN,
        "Stiffness,,\n" + CLEAN,
        "Deck stiffness\n" + CLEAN.replace(",", " "),
        "Run number 7\na b c\n" + CLEAN.replace(",", " "),
        labelled(",0,1,2", "012"),
        labelled("Unnamed: 0,a,b,c", "012"),
        labelled('"","V1","V2","V3"', ['"1"', '"2"', '"3"']),
        labelled('"V1","V2","V3"', ['"1"', '"2"', '"3"'], " "),
        labelled("name,a,b,c", ["x", "#y", '"z; w"']),
    ],
)
def test_a_table_as_people_save_it_reads_like_a_clean_one(server, text):
    np.testing.assert_array_equal(read_back(server, text.encode()), MATRIX)


@pytest.mark.parametrize(
    ("text", "option", "mention"),
    [
        ("0,1,2\n" + CLEAN, {"header": True}, "header=true"),
        ("a,2020,2021\n" + CLEAN, {"header": True}, "header=true"),
        ("4,500\t-1\t1500\n2\t3,250\t0\n7\t8\t1,000", {"decimal": ","}, "decimal=,"),
    ],
)
def test_an_ambiguous_table_names_the_option_that_settles_it(server, text, option, mention):
    assert_problem(server.post("/v1/matrices", content=text), 422, "unreadable_file", "Line 1", mention)
    np.testing.assert_array_equal(read_back(server, text.encode(), **option)[:2], MATRIX[:2])


def test_a_short_title_does_not_turn_the_first_column_into_an_index(server):
    np.testing.assert_array_equal(read_back(server, b"Sites\n1.5,2\n3,4.5"), [[1.5, 2], [3, 4.5]])
    unclear = b"depth\n7 1.5\n9 2.5"
    assert_problem(server.post("/v1/matrices", content=unclear), 422, "unreadable_file", "Line 1", "index_column")
    np.testing.assert_array_equal(read_back(server, unclear, index_column=True), [[1.5], [2.5]])
    np.testing.assert_array_equal(read_back(server, unclear, index_column=False), [[7, 1.5], [9, 2.5]])


def test_a_first_row_that_counts_can_be_data(server):
    np.testing.assert_array_equal(read_back(server, b"0,1\n1,0", header=False), [[0, 1], [1, 0]])
    np.testing.assert_array_equal(read_back(server, b"1,2\n3,4"), [[1, 2], [3, 4]])


@pytest.mark.parametrize(
    ("text", "code", "mention"),
    [
        (CLEAN.replace("3.25,", ""), "unreadable_file", "Line 2 has 2 cells"),
        (CLEAN.replace("-1,", ""), "unreadable_file", "Line 1"),
        (CLEAN.replace("-1", "-l"), "unreadable_file", "Line 1"),
        (CLEAN.replace("3.25", "3.2.5"), "unreadable_file", "Line 2, column 2: '3.2.5'"),
        (CLEAN.replace("3.25", "3_25"), "unreadable_file", "Line 2, column 2"),
        (CLEAN.replace("2,3", "#N/A,3"), "not_finite", "Line 2, column 1"),
        ("a,b,c\n" + CLEAN.replace("3.25", ""), "not_finite", "Line 3, column 'b'"),
        ("NA,NA,NA\n" + CLEAN, "not_finite", "Line 1, column 1"),
        ("a,b,c\n" + CLEAN.replace("-1", "(1)"), "unreadable_file", "Line 2, column 'b': '(1)'"),
        ("a,b,c\nlost\n" + CLEAN, "unreadable_file", "Line 2 has 1 cells"),
        (CLEAN.replace("4.5", ""), "not_finite", "Line 1, column 1"),
        (CLEAN.replace("3.25", "inf"), "not_finite", "Line 2, column 2"),
        (labelled("name,a,b,c", "xyz") + "\nTotal,1,2,3", "unreadable_file", "Line 5"),
        (labelled("", "123"), "not_square", "index_column=true"),
        ("a,b\n", "unreadable_file", "no table of numbers"),
        ("x\n1,5\n2,5\n", "unreadable_file", "one number or two"),
    ],
)
def test_a_bad_table_is_refused_with_its_line(server, text, code, mention):
    assert_problem(server.submit(file(text)), 422, code, mention)


def test_columns_that_are_not_selected_may_hold_anything(server):
    def kernel(points, **fields):
        return {"kind": "kernel", "kernel": "rbf", "lengthscale": 2, "points": points, **fields}

    truth = server.result(kernel([[1.5, 2], [0, 4], [3, 3]]))["log_abs_det"]
    table = server.upload(gzip.compress(b'town,x,beds,y\n"Near Bay, CA",1.5,,2\n"Two\nlines",0,7,4\nInland,3,NA,3\n'))
    for columns in (["x", "y"], [1, 3]):
        assert server.result(kernel(table, columns=columns))["log_abs_det"] == truth
    assert_problem(server.submit(kernel(table)), 422, "unreadable_file", "column 'town'", "columns")
    assert_problem(server.submit(kernel(table, columns=["beds"])), 422, "not_finite", "Line 2, column 'beds'")
    assert_problem(server.submit(kernel(table, columns=["z"])), 422, "invalid_request", "'town', 'x', 'beds', 'y'")
    counted = "0,1.5,2\n1,0,4\n2,3,3\n"
    assert_problem(server.submit(kernel(file(counted))), 422, "unreadable_file", "index_column=true")
    assert server.result(kernel(file(counted, index_column=True)))["log_abs_det"] == truth


GRAPH = np.array([[0, 1, 1, 0], [1, 0, 1, 0], [1, 1, 0, 1], [0, 0, 1, 0]])


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n0 2\n2 3",
        "# Nodes: 4\n# From\tTo\n1\t2\n2\t3\n3\t1\n3\t40\n",
        "0 1\n1 0\n1 2\n2 1\n0 2\n2 3\n",
        "Friends\nperson,friend\n0,1\n1,2\n0,2\n2,3\n",
        "Source;Target;Weight\na;b;1,0\nb;c;1,0\na;c;1,0\nc;d;1,0\n",
        ",u,v\n0,0,1\n1,1,2\n2,0,2\n3,2,3\n",
        "weight,target,source,type\n1,1,0,x\n1,2,1,x\n1,2,0,x\n1,3,2,x\n",
        "from,to,timestamp\n0,1,17\n1,2,18\n0,2,19\n2,3,20\n",
        "ann bob\nbob cy\nann cy\ncy di\n",
        "0.0 1.0\n1 2\n0 2\n2 3\n",
    ],
)
def test_edge_lists(server, text):
    np.testing.assert_array_equal(read_back(server, text.encode(), format="edges"), GRAPH)


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        ("0 1 2\n1 0 3\n", "Line 2 mirrors the edge of line 1"),
        ("0 1\n1 2\n0 1\n", "Line 3 repeats the edge of line 1"),
        ("0 1 2\n1 2\n2 3 1\n", "Line 2"),
        ('"', "Line 1"),
        ("from,to,travel_time\n0,1,2.5\n1,2,4\n", "'travel_time' may or may not be the weight"),
        ("0.5 0 1\n1.5 1 2\n", "Line 1 has a fraction for a node"),
        ("0 1 2\n1 2 x\n", "Line 2: the weight 'x'"),
        ("person friend\nann bob\nbob cy\n", "header=true"),
    ],
)
def test_bad_edge_lists(server, text, mention):
    assert_problem(server.submit(file(text, format="edges")), 422, "unreadable_file", mention)


@pytest.mark.parametrize("text", ["0 1\n0 2\n1 2\n", "1 2\n1 3\n2 3\n"])
def test_an_edge_list_sent_as_a_table_is_told_its_format(server, text):
    assert "format=edges" in server.submit(file(text)).json()["detail"]


WEIGHTS = np.array([[0, 0, 1], [0, 0, 0], [1, 0, 0]])
GAL, GWT = "3\n1 1\n3\n2 0\n\n3 1\n1\n", "0 3 demo id\n1 3 1\n3 1 1.0\n"


@pytest.mark.parametrize(
    "text",
    [
        GAL,
        GAL.replace("\n\n", "\n"),
        "\ufeff" + GAL.replace("\n", "\r\n"),
        "0 3 map KEY\nx 1\nz\ny 0\nz 1\nx",
        GWT,
        GWT[2:3] + GWT[11:],
    ],
)
def test_spatial_weights_keep_units_with_no_neighbours(server, text):
    np.testing.assert_array_equal(read_back(server, text.encode()), WEIGHTS)


@pytest.mark.parametrize(
    ("text", "mention"),
    [
        (GAL.replace("1 1\n3", "1 2\n3"), "Line 2 announces 2 neighbours, but line 3 lists 1"),
        (GAL.replace("1 1\n3", "1 1\n9"), "Line 3 names the neighbour '9'"),
        (GAL[:-2], "truncated"),
        ("4" + GAL[1:], "declares 4 units, but 3 follow"),
        ("0 3 demo id\n101 205 1\n205 101 1\n205 309 1\n309 977 1\n", "Line 5 brings one id too many, '977'"),
        (GWT + "1 3 1\n", "Line 4 repeats"),
        (GWT + "1 2 1,500\n", "Line 4"),
    ],
)
def test_bad_spatial_weights(server, text, mention):
    assert_problem(server.submit(file(text)), 422, "unreadable_file", mention)


@pytest.mark.parametrize(
    ("head", "line"),
    [
        ("", "{} {} {}"),
        ("# a graph\nsource,target,weight\n", "{},{},{}"),
        ("weight\tfrom\tto\n", "{2}\t{0}\t{1}"),
        ("", "n{} n{} {}"),
    ],
)
def test_a_long_edge_list_reads_like_a_short_one(server, head, line):
    lines = [line.format(5 * at, 5 * (at + 1), 1 + at % 3) for at in range(600)]
    result = server.result(laplacian(file(head + "\n".join(lines), format="edges")))
    assert result["log_abs_det"] == pytest.approx(200 * np.log(6))
    lines[300] = lines[7]
    response = server.submit(laplacian(file(head + "\n".join(lines), format="edges")))
    assert_problem(response, 422, "unreadable_file", f"Line {301 + head.count(chr(10))} repeats")

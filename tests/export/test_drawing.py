from xml.etree import ElementTree

import pytest

import gepkit as gep


def test_graph_returns_nodes_edges_and_labels(make_individual):
    nodes, edges, labels = gep.graph(make_individual("Qa", "b"), {"add": "+"})
    assert nodes == [0, 1, 2, 3]
    assert edges == [(0, 1), (0, 2), (1, 3)]
    assert labels == {0: "+", 1: "Q", 2: "b", 3: "a"}


@pytest.mark.usefixtures("dot_program")
def test_export_expression_tree_writes_only_the_image_file(make_individual, tmp_path):
    (tmp_path / "tree").write_text("existing content")
    gep.export_expression_tree(make_individual("Qa", "b"), file=tmp_path / "tree")
    assert (tmp_path / "tree.png").read_bytes().startswith(b"\x89PNG")
    assert (tmp_path / "tree").read_text() == "existing content"


@pytest.mark.usefixtures("dot_program")
@pytest.mark.parametrize("name", ["<b>x</b>", 'a"b\\N:c', "R&amp;D", "end\\"])
def test_markup_in_names_is_escaped_in_svg(name):
    svg = gep.Model.parse(f"sin(`{name}`)").to_graphviz().pipe(format="svg")
    texts = ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    assert [text.text for text in texts] == ["sin", name]


def test_missing_dot_error_includes_install_instructions(make_individual, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    drawing = gep.Model.parse("x + 1").to_graphviz()
    assert 'label="+"' in drawing.source
    with pytest.raises(RuntimeError, match="apt install graphviz"):
        drawing.render(directory=tmp_path)
    with pytest.raises(RuntimeError, match="apt install graphviz"):
        gep.export_expression_tree(make_individual("a"), file=tmp_path / "tree.png")
    assert not (tmp_path / "tree.png").exists()


def extract_svg_texts(svg):
    return [
        text.text.strip()
        for text in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")
    ]


@pytest.mark.usefixtures("dot_program")
def test_repr_svg_labels_genes_and_linker(make_individual):
    assert sorted(extract_svg_texts(make_individual("Qa", "b")._repr_svg_())) == [
        "Q",
        "a",
        "add",
        "b",
        "gene 0",
        "gene 1",
    ]


@pytest.mark.usefixtures("dot_program")
def test_draw_genes_labels_domains_and_greys_noncoding_symbols():
    name = "<b>\\N&amp;"
    pset = gep.PrimitiveSet("any", [name, "y"])
    pset.add_function(max, 2)
    svg = gep.draw_genes(gep.Gene.from_karva(f"max {name} y y y", pset, 2)).pipe(format="svg")
    assert extract_svg_texts(svg) == ["head", "tail", "max", name, "y", "y", "y"]
    assert svg.count(b'fill="#999999"') == 2


@pytest.mark.usefixtures("dot_program")
def test_draw_tree_preserves_argument_order(make_individual):
    layout = gep.draw_tree(make_individual("-1Q2", "3", "--645")).pipe(
        format="plain", encoding="utf-8"
    )
    nodes = [line.split() for line in layout.splitlines() if line.startswith("node")]
    x_coordinates = {node[1]: float(node[2]) for node in nodes}
    _, edges, _ = gep.graph(make_individual("-1Q2", "3", "--645"))
    siblings = [
        (a, b)
        for parent, a in edges
        for other_parent, b in edges
        if parent == other_parent and a < b
    ]
    assert len(siblings) == 5
    assert all(x_coordinates[str(a)] < x_coordinates[str(b)] for a, b in siblings)

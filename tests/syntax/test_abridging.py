import gzip
import os
import threading
import tracemalloc

import numpy as np
import pytest

import irnb
from irnb.ir import memory
from irnb.ir.hexadecimal import PIECE
from irnb.syntax import abridging, read_abridged


def weights(count, seed=0):
    return np.random.default_rng(seed).integers(-128, 128, count, np.int8)


def digits(array):
    return array.tobytes().hex().upper()


def inline(array, name="w"):
    return f'%{name} = arith.constant dense<"0x{digits(array)}"> : tensor<{array.size}xi8>\n'


def resource(array):
    return (
        f"%w = arith.constant dense_resource<w> : tensor<{array.size}xi8>\n"
        f'{{-#\n  dialect_resources: {{\n    builtin: {{\n      w: "0x08000000{digits(array)}"\n    }}\n  }}\n#-}}\n'
    )


@pytest.fixture
def saved(tmp_path):
    def save(text, name="model.mlir"):
        (path := tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return path

    return save


def first_array(module):
    return module.op.body.first.value.array


@pytest.mark.parametrize("spell", [inline, resource])
@pytest.mark.parametrize("count", [4096, PIECE // 2 - 1, PIECE // 2, PIECE // 2 + 1, 17 * PIECE + 3])
def test_a_file_keeps_no_digits_and_prints_as_its_text_does(saved, spell, count):
    text = spell(array := weights(count, seed=count))
    module = irnb.load(saved(text))
    assert len(module.op.body.first.location.source.text) < 500
    np.testing.assert_array_equal(first_array(module), array)
    assert not first_array(module).flags.writeable
    assert str(module) == str(irnb.parse(text))


@pytest.mark.parametrize("gap", range(PIECE - 8300, PIECE + 100, 1399))
def test_a_string_is_found_wherever_it_starts(saved, gap):
    source, found = read_abridged(saved(" " * gap + inline(weights(5000)) + inline(weights(5000, 1), "x")))
    assert (len(found), len(source.text) < gap + 1000) == (2, True)


@pytest.mark.parametrize("spell", [inline, resource])
def test_a_string_is_found_once_wherever_the_file_is_halved(saved, spell):
    text, size = spell(weights(5000)), 16 * PIECE
    for place in (text.index('"0x') + shift for shift in (-60, -7, -1, 0, 1, 2, 3, 4, 12, 9000)):
        padded = inline(weights(5000, 1), "x").ljust(size // 2 - place) + text
        source, found = read_abridged(saved(padded.ljust(size)))
        assert (len(found), len(source.text.replace(" ", "")) < 1000) == (2, True)


@pytest.mark.parametrize(
    "convert",
    [
        lambda text: gzip.compress(text.encode(), 1),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: f"The model:\n```mlir\n{text.lower()}```\n",
    ],
)
def test_files_as_people_save_them(saved, convert):
    np.testing.assert_array_equal(first_array(irnb.load(saved(convert(resource(weights(1 << 20)))))), weights(1 << 20))


def test_a_pipe(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    writer = threading.Thread(target=path.write_text, args=[inline(weights(1 << 20))])
    writer.start()
    np.testing.assert_array_equal(first_array(irnb.load(path)), weights(1 << 20))
    writer.join()


@pytest.mark.parametrize(
    "template",
    [
        'my.op {a = #my.holder<dense<"0xHEX"> : tensor<5000xi8>>}',
        '"my.op"() {a = #my.holder<dense<"0xHEX"> : tensor<5000xi8>>} : () -> ()',
        '"my.op"() {a = dense<"0xHEX"> : tensor<500xf80>, b = "0xHEX"} : () -> ()',
        'my.op dense<"0xHEX"> : tensor<5000xi8>\nmy.op dense<"0xHEX">\nmy.op key: "0xHEX"',
        'memref.global constant @w : memref<5000xi8> = dense<"0xHEX">',
        '// dense<"0xHEX">\nmy.op\n{-# external_resources: {tool: {blob: "0x01000000HEX"}} #-}\n// -----\nmy.op a: "0xHEX"',
    ],
)
def test_strings_that_are_not_constants_keep_their_digits(saved, template):
    text = template.replace("HEX", digits(weights(5000)))
    printed = str(irnb.load(saved(text)))
    assert printed == str(irnb.parse(text))
    assert digits(weights(5000)) in printed


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text.replace("xi8>\n", "xi8> ) "),
        lambda text: text.replace("xi8>", "xi16>"),
        lambda text: text + "%y = arith.addi %w, %nothing : i8\n",
        lambda text: text[: len(text) * 3 // 4],
        lambda text: text.replace('">', ">", 1),
    ],
)
def test_errors_have_the_place_and_excerpt_of_the_whole_text(saved, damage):
    path = saved(text := damage(inline(weights(1 << 19)).strip() + " " + inline(weights(1 << 19, 1), "x")))
    with pytest.raises(irnb.Error) as expected:
        irnb.parse(text, name=str(path))
    with pytest.raises(irnb.Error) as caught:
        irnb.load(path)
    assert str(caught.value) == str(expected.value)


def test_a_byte_that_is_not_text_is_counted_from_the_start_of_the_file(saved):
    data = inline(weights(5000)).encode()
    with pytest.raises(irnb.Error, match=f"at byte {len(data) + 3}"):
        irnb.load(saved(data + b"// \xff\n"))


@pytest.mark.parametrize("ending", ["G0", "0", "...", "é"])
def test_damaged_weights_can_be_shown_but_not_used(saved, ending):
    module = irnb.load(saved(resource(weights(1 << 20)).replace('"\n', f'{ending}"\n')))
    assert f'{ending}"\n' in str(module)
    with pytest.raises(irnb.Error, match="resource 'w' is not valid hexadecimal"):
        first_array(module)


def test_a_module_does_not_depend_on_its_file(saved):
    module = irnb.load(path := saved(inline(weights(1 << 20))))
    path.write_text("")
    np.testing.assert_array_equal(first_array(module), weights(1 << 20))


def test_a_file_that_is_written_meanwhile_is_refused(saved, monkeypatch):
    path, allocate = saved(inline(weights(1 << 20, seed=5))), abridging.new_bytes
    monkeypatch.setattr(abridging, "new_bytes", lambda size: path.write_text("cut") and allocate(size))
    with pytest.raises(irnb.Error, match="changed while it was being read"):
        irnb.load(path)


def test_weights_that_do_not_fit_are_refused(saved, monkeypatch):
    monkeypatch.setattr(memory, "most_bytes", lambda: 1000)
    with pytest.raises(irnb.Error, match="not enough memory"):
        irnb.load(saved(inline(weights(5000, seed=11))))


def test_equal_weights_are_held_once_and_others_apart(saved):
    array = weights(1 << 20)
    changed = np.append(array[:-1], ~array[-1:])
    first, *same = map(first_array, [irnb.load(saved(inline(array))), irnb.load(saved(resource(array), "other"))])
    for each in (*same, first_array(irnb.parse(inline(array))), first_array(irnb.parse(resource(array)))):
        assert np.shares_memory(first, each)
    np.testing.assert_array_equal(first_array(irnb.load(saved(inline(changed)))), changed)


@pytest.mark.parametrize("count", [PIECE, PIECE + 5, 3 * PIECE // 2, 3 * PIECE])
def test_a_string_that_starts_like_a_known_one_ends_where_it_does(saved, count):
    array = weights(3 * PIECE)
    known = irnb.load(saved(inline(array[: 2 * PIECE]), "known"))
    np.testing.assert_array_equal(first_array(irnb.load(saved(inline(array[:count])))), array[:count])
    np.testing.assert_array_equal(first_array(known), array[: 2 * PIECE])


def test_digits_are_never_in_memory_all_at_once(saved):
    path = saved(resource(weights(1 << 23, seed=9)))
    tracemalloc.start()
    try:
        read_abridged(path)
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()

import gzip
import io
import struct
import zipfile

import numpy as np
import pytest

from tinygrad_edu.data import load, load_like, load_split

IMAGES = np.random.default_rng(0).integers(0, 256, (12, 8, 8), np.uint8)
LABELS = np.array([7, 0, 3] * 4, np.uint8)
ROWS, INDICES = IMAGES.reshape(12, 64).tolist(), [2, 0, 1] * 4


def idx(array):
    return struct.pack(f">4B{array.ndim}I", 0, 0, 8, array.ndim, *array.shape) + array.tobytes()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "train-images-idx3-ubyte.gz").write_bytes(gzip.compress(idx(IMAGES)))
    (tmp_path / "train-labels-idx1-ubyte").write_bytes(idx(LABELS))
    (tmp_path / "t10k-images.idx3-ubyte").write_bytes(idx(IMAGES[:2]))
    (tmp_path / "t10k-labels.idx1-ubyte.gz").write_bytes(gzip.compress(idx(LABELS[:2])))
    return tmp_path


def test_idx_images_find_their_labels(folder):
    data = load(folder / "train-images-idx3-ubyte.gz")
    assert (data.X.tolist(), data.y.tolist()) == (ROWS, INDICES)
    assert (data.classes, data.image_shape) == (("0", "3", "7"), (8, 8))


def test_a_folder_brings_its_test_set(folder):
    train, test = load_split(folder)
    assert (len(train), test.X.tolist(), test.y.tolist()) == (12, ROWS[:2], [2, 0])


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("train-images-idx3-ubyte.gz", idx(IMAGES)[:-1], "truncated"),
        ("train-images-idx3-ubyte.gz", idx(IMAGES)[:6], "not a whole IDX"),
        ("train-images-idx3-ubyte.gz", idx(LABELS), "holds labels"),
        ("train-images-idx3-ubyte.gz", struct.pack(">4I", 0x803, 2**31, 28, 28), "too large"),
        ("train-labels-idx1-ubyte", idx(LABELS[:5]), "need 12 labels"),
        ("train-labels-idx1-ubyte", b"<html>", "its labels"),
    ],
)
def test_bad_idx(name, content, message, folder):
    (folder / name).write_bytes(content)
    with pytest.raises(ValueError, match=message):
        load(folder / "train-images-idx3-ubyte.gz")


def test_idx_without_labels_can_be_predicted_but_not_learned(folder):
    like = load(folder)
    (folder / "train-labels-idx1-ubyte").unlink()
    images = folder / "train-images-idx3-ubyte.gz"
    assert load_like(like, images, with_target=False).X.tolist() == ROWS
    with pytest.raises(ValueError, match="labels are missing"):
        load(images)


@pytest.mark.parametrize(
    "arrays",
    [
        {"X": IMAGES, "y": LABELS},
        {"arr_0": IMAGES.reshape(12, 64), "arr_1": LABELS[:, None].astype(float)},
        {"images": IMAGES[..., None], "labels": np.eye(3)[INDICES]},
        {"data": np.asfortranarray(IMAGES), "target": np.array(["c", "a", "b"] * 4)},
    ],
)
def test_npz(arrays, tmp_path):
    np.savez_compressed(tmp_path / "a.npz", **arrays)
    data = load(tmp_path / "a.npz")
    assert (data.X.tolist(), data.y.tolist()) == (ROWS, INDICES)


def test_npz_brings_its_test_set(tmp_path):
    np.savez(tmp_path / "a.npz", x_train=IMAGES, y_train=LABELS, x_test=IMAGES[:1], y_test=[3])
    train, test = load_split(tmp_path / "a.npz")
    assert (len(train), test.y.tolist()) == (12, [1])


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": IMAGES, "b": LABELS}, "named X and y, but has 'a', 'b'"),
        ({"X": [[1, 2], [3, np.nan]], "y": [0, 1]}, "row 2, column 2"),
        ({"X": [1, 2, 3], "y": [0.5, 1, np.nan]}, "row 3 of the targets"),
        ({"X": [1j, 2], "y": [0, 1]}, "real numbers"),
        ({"X": IMAGES, "y": np.ones((12, 2))}, "one-hot"),
    ],
)
def test_bad_npz(arrays, message, tmp_path):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(ValueError, match=message):
        load(tmp_path / "a.npz")


def test_npz_is_never_unpickled(tmp_path):
    class Touch:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    np.savez(tmp_path / "a.npz", X=[[1]], y=np.array([Touch()]))
    with pytest.raises(ValueError, match="pickled"):
        load(tmp_path / "a.npz")
    assert not (tmp_path / "ran").exists()


def test_npz_is_refused_by_the_shape_that_it_states(tmp_path):
    header = io.BytesIO()
    shape = {"descr": "<f8", "fortran_order": False, "shape": (10**6, 10**4)}
    np.lib.format.write_array_header_1_0(header, shape)
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive:
        archive.writestr("X.npy", header.getvalue())
        archive.writestr("y.npy", header.getvalue())
    with pytest.raises(ValueError, match="too large"):
        load(tmp_path / "a.npz")


def test_truncated_npz_and_spreadsheets(tmp_path):
    path = tmp_path / "a.npz"
    np.savez(path, X=IMAGES, y=LABELS)
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(ValueError, match="truncated"):
        load(path)
    with zipfile.ZipFile(tmp_path / "a.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    with pytest.raises(ValueError, match="as CSV"):
        load(tmp_path / "a.xlsx")

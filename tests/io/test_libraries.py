"""HDF5, netCDF, zarr, TIFF, NIfTI and .npz, on files that their own libraries wrote."""

import gc
import json
import os
import pickle
import shutil
import sys

import h5py
import netCDF4
import nibabel
import numpy as np
import pytest
import tifffile
import xarray as xr
import zarr

import duckdarray as dk
from duckdarray._cli import main
from tests.helpers import assert_eq, on_linux, peak_bytes, sample, tiny

SHAPE, CHUNKS = (9, 37, 20), (4, 5, 7)


def hdf5(**keywords):
    def write(path, x, chunks=CHUNKS):
        with h5py.File(path, "w", userblock_size=None if keywords else 1024) as file:
            more = keywords | {"chunks": chunks} if keywords else {}
            return file.create_dataset("deep/v", data=x, **more)[...]

    return write


def netcdf(format, packed=False):
    def write(path, x, chunks=CHUNKS):
        with netCDF4.Dataset(path, "w", format=format) as file:
            axes = [
                file.createDimension(name, n).name for name, n in zip("zyx", x.shape, strict=True)
            ]
            file.createVariable("z", "f8", "z")[:] = range(len(x))
            more = {"chunksizes": chunks, "zlib": True} if format == "NETCDF4" else {}
            dtype = (x.dtype if more else x.dtype.newbyteorder("=")).str
            endian = {"<": "little", ">": "big"}[dtype[0]] if more else "native"
            variable = file.createVariable("v", dtype, axes, endian=endian, **more)
            if packed:
                variable.scale_factor, variable.add_offset = np.float32(0.25), np.float32(3)
            variable[:] = np.ma.masked_equal(x, 2) if packed else x
        with netCDF4.Dataset(path) as file:
            return file["v"][:].filled(np.nan if packed else 0)

    return write


def zarr_store(version, zipped=False, sharded=False):
    def write(path, x, chunks=CHUNKS):
        store = zarr.storage.ZipStore(path, mode="w") if zipped else zarr.storage.LocalStore(path)
        shards = tuple([2 * n for n in chunks]) if sharded else None
        with store:
            made = {"data": x, "chunks": chunks, "shards": shards, "zarr_format": version}
            zarr.create_array(store, name="v" if version == 2 else None, **made)
        return x if version == 2 else x.astype(x.dtype.newbyteorder("="))

    return write


def tiff(**keywords):
    def write(path, x, chunks=None):
        colour = {} if "imagej" in keywords else {"photometric": "minisblack"}
        tifffile.imwrite(path, x, byteorder=x.dtype.str[0], **colour | keywords)
        return tifffile.imread(path)

    return write


def nifti(kind, suffix, scaled=False):
    def write(path, x, chunks=None):
        image = kind(x, np.eye(4), kind.header_class(endianness=x.dtype.str[0]), dtype=x.dtype)
        if scaled:
            image.header.set_slope_inter(0.5, -3)
        image.to_filename(named := f"{path}{suffix}")
        values = nibabel.load(named, mmap=False).dataobj[...]
        os.rename(named, path)
        return values

    return write


def npz(save, order):
    def write(path, x, chunks=None):
        with open(path, "wb") as file:
            save(file, v=np.asarray(x, order=order))
        return x

    return write


WRITERS = {
    "HDF5": hdf5(),
    "HDF5 gzip": hdf5(compression="gzip", shuffle=True),
    "HDF5 lzf": hdf5(compression="lzf", fletcher32=True),
    "netCDF 3": netcdf("NETCDF3_64BIT_OFFSET"),
    "netCDF 4": netcdf("NETCDF4"),
    "netCDF packed": netcdf("NETCDF4", packed=True),
    "zarr 2": zarr_store(2),
    "zarr sharded": zarr_store(3, sharded=True),
    "zarr zipped": zarr_store(3, zipped=True),
    "TIFF": tiff(bigtiff=True),
    "TIFF truncated": tiff(imagej=True, truncate=True),
    "TIFF strips": tiff(compression="zlib", rowsperstrip=5),
    "TIFF tiles": tiff(tile=(16, 16), ome=True),
    "TIFF volume": tiff(tile=(2, 16, 16), volumetric=True, compression="zlib"),
    "NIfTI": nifti(nibabel.Nifti1Image, ".nii"),
    "NIfTI 2": nifti(nibabel.Nifti2Image, ".nii", scaled=True),
    "NIfTI gzip": nifti(nibabel.Nifti1Image, ".nii.gz", scaled=True),
    "npz": npz(np.savez, "F"),
    "npz compressed": npz(np.savez_compressed, "C"),
}
ONE_OF_EACH = "HDF5 gzip", "netCDF packed", "zarr 2", "TIFF strips", "NIfTI gzip", "npz compressed"
each_library = pytest.mark.parametrize("kind", ONE_OF_EACH)


@pytest.fixture
def path(tmp_path):
    """The contents tell the format, so there is no suffix."""
    return tmp_path / "array"


def assert_values(got, want):
    assert got.dtype.newbyteorder("=") == want.dtype.newbyteorder("=")
    assert_eq(got, want.astype(got.dtype))


@pytest.mark.parametrize("dtype", ["<f4", ">i2"])
@pytest.mark.parametrize("kind", WRITERS)
def test_a_file_reads_as_its_library_reads_it(path, kind, dtype):
    want = WRITERS[kind](path, sample(SHAPE, dtype, 1))
    with tiny(1024):
        array = dk.open(path)
        assert array.storage == "file" and not array.flags.writeable
        for index in np.s_[..., 3], np.s_[7, ::-3], np.s_[[8, 0, 8], 4:30], ...:
            assert_values(array[index], want[index])
        assert_values(np.nanmax(array, axis=0), np.nanmax(want, axis=0))
        loaded = dk.load(path)
    assert loaded.storage == "compressed"
    assert_values(loaded, want)


@pytest.mark.parametrize("kind", [*ONE_OF_EACH, "HDF5", "TIFF"])
def test_memory_is_bounded(path, kind):
    x = np.broadcast_to(np.arange(32, dtype="f4")[:, None, None] + 3, (32, 256, 256))
    want = WRITERS[kind](path, np.ascontiguousarray(x), (3, 100, 90)).mean(axis=(1, 2))
    with dk.options(tile_bytes="64KiB", work_bytes="2MiB", threads=2):
        array, found = dk.open(path), []
        assert peak_bytes(lambda: found.append((array + 0).mean(axis=(1, 2)))) < x.nbytes / 2
    assert_eq(found[0], want, close=True)


@each_library
def test_copy_on_write_pickles_and_the_command(path, kind, capsys):
    want = WRITERS[kind](path, sample(SHAPE, "f4"))
    sent = pickle.dumps(dk.open(path, pickle="path")[::2].T)
    assert len(sent) < 1000
    assert_eq(pickle.loads(sent), want[::2].T)
    with tiny(1024):
        edited = dk.open(path, "c")
        edited[:, 3] = 7
    assert_eq(edited, np.where(np.arange(37)[:, None] == 3, np.float32(7), want))
    assert main(["info", "--json", str(path)]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert (facts["format"], facts["shape"]) == (kind.split()[0].lower(), list(SHAPE))
    assert main(["verify", str(path)]) == main(["convert", str(path), f"{path}.b2nd"]) == 0
    assert_eq(dk.load(f"{path}.b2nd"), want)


@pytest.mark.parametrize("kind", [x for x in WRITERS if x not in ("zarr 2", "zarr sharded")])
def test_a_truncated_file_is_named(path, kind):
    WRITERS[kind](path, np.random.default_rng(0).random(SHAPE, "f4") * 99)
    os.truncate(path, path.stat().st_size * 2 // 3)
    with pytest.raises(dk.CorruptDataError, match=str(path)):
        dk.load(path)


@each_library
def test_a_replaced_file_is_never_misread(path, kind):
    want = WRITERS[kind](path, sample(SHAPE, "f4"))
    array, sent = dk.open(path), pickle.dumps(dk.open(path, pickle="path"))
    (shutil.rmtree if path.is_dir() else os.remove)(path)
    WRITERS[kind](path, sample(SHAPE, "f4") + 1)
    with pytest.raises(dk.CorruptDataError, match="changed since"):
        pickle.loads(sent)
    if path.is_dir():
        with pytest.raises(dk.CorruptDataError, match="replaced or removed"):
            array.sum()
    else:
        assert_eq(array, want)


@pytest.mark.parametrize(
    ("kind", "module", "extra"),
    [
        ("HDF5", "h5py", "hdf5"),
        ("netCDF 3", "netCDF4", "netcdf"),
        ("zarr 2", "zarr", "zarr"),
        ("TIFF", "tifffile", "tiff"),
        ("NIfTI", "nibabel", "nifti"),
    ],
)
def test_a_missing_library_names_its_extra(path, monkeypatch, kind, module, extra):
    WRITERS[kind](path, sample(SHAPE, "f4"))
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=rf"duckdarray\[{extra}\]"):
        dk.open(path)


@pytest.mark.filterwarnings("ignore::zarr.errors.ZarrUserWarning")
@pytest.mark.parametrize("suffix", ["h5", "nc", "zarr", "npz", "tif"])
def test_a_name_picks_one_of_several(tmp_path, suffix, capsys):
    path, arrays = tmp_path / f"x.{suffix}", {"a": np.eye(3), "b": np.ones((2, 5), "u1")}
    data = xr.Dataset({"a": (("i", "j"), arrays["a"]), "b": (("k", "l"), arrays["b"])})
    if suffix == "h5":
        with h5py.File(path, "w") as file:
            file.update(arrays)
    elif suffix == "tif":
        for name, x in arrays.items():
            tifffile.imwrite(path, x, append=True, metadata={"name": name})
    elif suffix == "npz":
        np.savez(path, **arrays)
    else:
        (data.to_netcdf if suffix == "nc" else data.to_zarr)(path)
    for name, x in arrays.items():
        assert_eq(dk.open(path, name=name), x)
    assert_eq(dk.load(path, name=1 if suffix == "tif" else "b"), arrays["b"])
    for name, problem in (None, "several arrays"), ("c", "no array 'c'"):
        with pytest.raises(ValueError, match=rf"{problem}.*'[a0]' \(3, 3\), '[b1]' \(2, 5\)"):
            dk.open(path, name=name)
    assert main(["info", str(path)]) == 0
    assert "(2, 5)" in capsys.readouterr().out
    assert main(["convert", str(path), f"{path}.npy", "--name", "a"]) == 0
    assert np.array_equal(np.load(f"{path}.npy"), arrays["a"])


@pytest.mark.filterwarnings("ignore:::zarr")
@pytest.mark.parametrize("write", [xr.Dataset.to_netcdf, xr.Dataset.to_zarr])
def test_coordinates_do_not_count(path, write):
    data = xr.Dataset({"v": (("t", "x"), np.eye(2))}, {"t": [1, 2], "label": ("x", ["a", "bc"])})
    write(data, path)
    assert_eq(dk.open(path), np.eye(2))
    assert dk.open(path, name="t").tolist() == [1, 2]
    assert main(["verify", str(path)]) == 0


def test_attrs(tmp_path):
    x, paths = sample(SHAPE, "f4"), [tmp_path / f"x.{end}" for end in ("h5", "nc", "zarr")]
    with h5py.File(paths[0], "w") as file:
        file["v"] = x
        file["v"].attrs.update(units="K", odd=file.ref, tags=["a", "b"], step=np.arange(2))
    WRITERS["netCDF packed"](paths[1], x)
    with netCDF4.Dataset(paths[1], "a") as file:
        file["v"].units = "K"
    zarr.create_array(paths[2], data=x, attributes={"units": "K", "step": 3})
    assert dk.load(paths[0]).attrs == {"units": "K", "tags": ["a", "b"], "step": [0, 1]}
    assert dk.open(paths[1]).attrs == dk.open(paths, join="stack").attrs == {"units": "K"}
    assert pickle.loads(pickle.dumps(dk.open(paths[1], pickle="path")[0])).attrs == {"units": "K"}
    assert main(["convert", str(paths[2]), str(tmp_path / "x.b2nd")]) == 0
    assert dk.open(tmp_path / "x.b2nd").attrs == dk.open(zarr.open(paths[2])).attrs != {}
    WRITERS["NIfTI"](tmp_path / "x.nii", x)
    assert dk.open(tmp_path / "x.nii").attrs == {"affine": np.eye(4).tolist(), "zooms": [1, 1, 1]}
    with pytest.raises(ValueError, match="cannot be written"):
        dk.open(paths[1], "r+")


def test_a_file_of_one_array_takes_no_name(tmp_path):
    np.save(path := tmp_path / "x.npy", [1])
    for read in dk.open, dk.load:
        with pytest.raises(ValueError, match="has no name"):
            read(path, name="v")


def test_masked_integers_are_refused_unless_they_are_given_a_value(path):
    values = np.ma.masked_equal(sample(SHAPE, "i2"), 2)
    netcdf("NETCDF4")(path, values)
    for read in dk.load, lambda *args, **keywords: dk.open(*args, **keywords).copy():
        with pytest.raises(TypeError, match="masked=value"):
            read(path)
        assert_eq(read(path, masked=-1), values.filled(-1))
        assert_eq(read(path, masked=np.nan), values.astype("f4").filled(np.nan))
    assert main(["convert", str(path), f"{path}.npy"]) == 1
    assert main(["convert", str(path), f"{path}.npy", "--masked", "-1"]) == 0
    assert np.array_equal(np.load(f"{path}.npy"), values.filled(-1))


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("layout", [{"rowsperstrip": 3}, {"tile": (16, 16)}])
def test_colour_tiff(path, planar, layout):
    x = sample((2, 2, 20, 18, 3) if planar == "contig" else (2, 2, 3, 20, 18), "u1")
    keywords = {"planarconfig": planar, "compression": "zlib", "predictor": True, **layout}
    tifffile.imwrite(path, x, photometric="rgb", **keywords)
    with tiny(256):
        assert_eq(dk.open(path)[1, :, 2], x[1, :, 2])
        assert_eq(dk.open(path), x)


def test_hdf5_of_every_shape_and_kind(path):
    arrays = {
        "scalar": np.array(2.5),
        "empty": np.zeros((0, 3)),
        "text": np.array([b"a", b"bcd"]),
        "records": sample((9,), [("n", "i2"), ("x", ">f8")]),
        "flags": sample((9,), "?"),
    }
    with h5py.File(path, "w") as file:
        file.update(arrays | {"labels": ["a", "bc"]})
        gaps = file.create_dataset("gaps", (50,), "f4", chunks=(7,), compression=1, fillvalue=9)
        gaps[10:20] = 1
        arrays["gaps"] = gaps[:]
    for name, x in arrays.items():
        assert_eq(dk.open(path, name=name), x)
        assert_eq(dk.load(path, name=name), x)
    with pytest.raises(TypeError, match="no fixed size"):
        dk.open(path, name="labels")


@pytest.mark.parametrize("chunks", [(1, 200, 100), (2, 130, 70)])
@pytest.mark.parametrize("filters", [{}, {"compression": 1}, {"compression": 1, "shuffle": True}])
def test_large_hdf5_chunks_that_are_ragged_unwritten_or_damaged(path, chunks, filters):
    with h5py.File(path, "w") as file:
        dataset = file.create_dataset(
            "v", (5, 200, 100), ">f4", chunks=chunks, fillvalue=9, **filters
        )
        dataset[2:] = sample((3, 200, 100), "f4")
        want, place = dataset[...], dataset.id.get_chunk_info(0).byte_offset
    with tiny(4096, work_bytes="2MiB"):
        array = dk.open(path)
        assert_eq([array[3, 120:140], array.max(0), array], [want[3, 120:140], want.max(0), want])
    if filters:
        with open(path, "r+b") as file:
            os.pwrite(file.fileno(), bytes(9), place + 99)
        with pytest.raises(dk.CorruptDataError, match="cannot be read as HDF5"):
            dk.load(path)


@pytest.mark.parametrize(
    "keywords",
    [
        {},
        {"compressors": zarr.codecs.BloscCodec(), "chunk_key_encoding": {"name": "v2"}},
        {"compressors": zarr.codecs.GzipCodec(), "name": "deep/v"},
        {"serializer": zarr.codecs.BytesCodec(endian="big")},
        {"filters": zarr.codecs.TransposeCodec(order=(1, 0))},
        {"zarr_format": 2, "order": "F"},
    ],
)
def test_zarr_chunks_that_are_ragged_unwritten_or_damaged(path, keywords):
    array = zarr.create_array(
        path, shape=(9, 7), dtype="f4", chunks=(4, 4), fill_value=9, **keywords
    )
    array[4:] = sample((5, 7), "f4")
    with tiny():
        assert_eq([dk.open(path), dk.open(array)[5]], [array[...], array[5]])
    os.truncate(path / array.path / array.metadata.encode_chunk_key((1, 0)), 12)
    with pytest.raises(dk.CorruptDataError, match="cannot be read as zarr"):
        dk.load(path)


@on_linux
@each_library
def test_a_file_closes_with_its_array(path, kind):
    WRITERS[kind](path, sample(SHAPE, "f4"))
    gc.collect()
    gc.disable()
    try:
        assert_eq(dk.open(path)[0], np.asarray(dk.load(path)[0]))
        names = [os.path.realpath(f"/proc/self/fd/{x}") for x in os.listdir("/proc/self/fd")]
    finally:
        gc.enable()
    assert not [name for name in names if name.startswith(str(path))]


def test_an_ome_series_in_several_files(tmp_path):
    x, names = sample((2, 5, 6), "u2"), ["a.ome.tif", "b.ome.tif"]
    planes = "".join(
        f'<TiffData FirstZ="{z}" PlaneCount="1">'
        f'<UUID FileName="{name}">urn:uuid:{z}</UUID></TiffData>'
        for z, name in enumerate(names)
    )
    for z, name in enumerate(names):
        xml = (
            f'<?xml version="1.0"?><OME UUID="urn:uuid:{z}"><Image><Pixels DimensionOrder="XYZCT" '
            f'Type="uint16" SizeX="6" SizeY="5" SizeZ="2" SizeC="1" SizeT="1">{planes}</Pixels>'
            "</Image></OME>"
        )
        tifffile.imwrite(tmp_path / name, x[z], description=xml, metadata=None)
    assert_eq(dk.open(tmp_path / names[0]), x)


def test_pickled_objects_in_an_npz_are_refused(tmp_path):
    np.savez(tmp_path / "x.npz", np.array([{}, 1]))
    with pytest.raises(ValueError, match="object dtype"):
        dk.open(tmp_path / "x.npz")


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF4"])
def test_the_padding_of_netcdf_strings_is_no_mask(path, format):
    xr.Dataset({"id": ("s", np.array([b"ab", b"cde"]))}).to_netcdf(path, format=format)
    assert dk.load(path).tolist() == [[b"a", b"b", b""], [b"c", b"d", b"e"]]
    assert main(["verify", str(path)]) == 0


def test_hdf5_links_to_other_files_are_followed(path, capsys):
    with h5py.File(data := path.with_name("data.h5"), "w") as file:
        file["group/v"] = np.arange(5)
    for target, name in ("/group/v", "link"), ("/group", "link/v"):
        with h5py.File(path, "w") as file:
            file["link"], file["alias"] = h5py.ExternalLink("data.h5", target), h5py.SoftLink("/")
        assert dk.load(path).tolist() == dk.load(path, name=name).tolist() == [0, 1, 2, 3, 4]
        gc.collect()
    data.unlink()
    assert main(["verify", str(path)]) == 1
    assert "broken link to the file 'data.h5'" in "".join(capsys.readouterr())


@pytest.mark.parametrize("version", [2, 3])
def test_a_zarr_folder_that_was_zipped(tmp_path, version):
    want = zarr_store(version)(tmp_path / "a.zarr", sample(SHAPE, "f4"))
    assert_eq(dk.load(shutil.make_archive(tmp_path / "a", "zip", tmp_path, "a.zarr")), want)


@pytest.mark.filterwarnings("ignore:Stored array in format 3")
def test_an_npz_member_with_names_beyond_latin_1(tmp_path):
    np.savez(path := tmp_path / "a.npz", t=(records := np.ones(3, [("Δt", "f4")])))
    assert_eq(dk.load(path), records)


def test_a_tiff_whose_codec_is_missing_is_not_called_damaged(path, monkeypatch):
    tifffile.imwrite(path, np.ones((9, 9), "u1"), compression="zlib")
    monkeypatch.setattr(tifffile.TIFF, "DECOMPRESSORS", {})
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    with pytest.raises(ImportError, match="pip install imagecodecs"):
        dk.open(path)


def test_a_cifti_file_has_the_shape_that_nibabel_gives_it(tmp_path):
    axes, x = nibabel.cifti2.cifti2_axes, sample((7, 5), "f4")
    labels = axes.SeriesAxis(0, 1, 7), axes.BrainModelAxis.from_mask(np.ones(5), "cortex_left")
    nibabel.Cifti2Image(x, labels).to_filename(path := tmp_path / "a.dtseries.nii")
    assert_eq(dk.load(path), np.asarray(nibabel.load(path).dataobj))

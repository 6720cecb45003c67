"""DICOM, NIfTI, multi-band TIFF and HEIC: their values, patients, slices and damage."""

import base64
import gzip
import io
import struct

import nibabel
import numpy as np
import pillow_heif
import pydicom
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from pydicom import uid
from scipy import ndimage

import datakit as api
from datakit import InputError, ingest, layouts, lineage, media, publish
from datakit.auditing.report.gallery import Gallery
from datakit.media import scans
from datakit.media.decoding import decode_image
from datakit.media.kinds import describe_files, scrub_media
from datakit.media.members import UnreadableMedia
from datakit.media.stores import open_store


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    """Run in an empty checkout, so that no test makes a key in the real one or in a home."""
    (tmp_path / "project" / ".git").mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    monkeypatch.delenv("DATAKIT_KEY", raising=False)
    return tmp_path / "project"


def texture(seed, *shape):
    values = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return values / values.std()


def ct(seed, slices=16):
    """Hounsfield units: air around faint soft tissue, with lungs and bones in it."""
    units = 40 + 50 * texture(seed, slices, 64, 64)
    organs = ndimage.gaussian_filter(texture(seed + 100, slices, 64, 64), 2)
    units[organs < np.quantile(organs, 0.15)] -= 850
    units[organs > np.quantile(organs, 0.93)] += 900
    units[:, :3] = units[:, -3:] = -1000
    return units.astype(np.int16)


def nifti(volume, affine=None, kind=nibabel.Nifti1Image):
    return kind(volume.T, np.diag([-1, -1, 1, 1]) if affine is None else affine).to_bytes()


def dicom(pixels, syntax=uid.ExplicitVRLittleEndian, **fields):
    header = pydicom.Dataset()
    header.set_pixel_data(pixels, "MONOCHROME2", 8 * pixels.itemsize)
    header.update({"SOPClassUID": uid.CTImageStorage, "Modality": "CT", **fields})
    if syntax.is_compressed:
        import imagecodecs

        header.PixelData = pydicom.encaps.encapsulate([imagecodecs.jpegls_encode(pixels)])
        header["PixelData"].VR = "OB"
    header.file_meta.TransferSyntaxUID = syntax
    header.save_as(file := io.BytesIO(), enforce_file_format=True)
    return file.getvalue()


def bands(values, **options):
    options = {"photometric": "minisblack", "planarconfig": "contig", **options}
    tifffile.imwrite(file := io.BytesIO(), values, **options)
    return file.getvalue()


def heic(image, **options):
    pillow_heif.from_pillow(image).save(file := io.BytesIO(), **options)
    return file.getvalue()


def described(pack, files):
    return describe_files(open_store(pack("data", files)), list(files))


def test_a_volume_is_equal_in_any_format_and_differs_by_one_voxel(pack):
    volume, changed = ct(0), ct(0)
    changed[0, 9, 9] += 1
    turned = nibabel.Nifti1Image.from_bytes(nifti(volume)).as_reoriented([[1, -1], [2, 1], [0, 1]])
    files = {
        "a.nii": nifti(volume),
        "b.NII.GZ": gzip.compress(nifti(volume.astype(np.float32), kind=nibabel.Nifti2Image)),
        "c.nii": turned.to_bytes(),
        "IM0001": dicom((volume + 2000).astype(np.uint16), RescaleSlope=1, RescaleIntercept=-2000),
        "changed.nii": nifti(changed),
        "two.nii": nifti(np.stack([volume, changed])),
    }
    rows = described(pack, files)
    assert rows["pixel_sha256"][:4].n_unique() == 1 and rows["pixel_sha256"].n_unique() == 3
    assert rows.select("width", "height", "slice_count", "blank").unique().rows() == [
        (64, 64, 16, False)
    ]


def test_a_dicom_slice_equals_its_png_under_any_compression(pack, encode):
    pixels = (ct(0)[8] + 2000).astype(np.uint16)
    syntaxes = (uid.ImplicitVRLittleEndian, uid.DeflatedExplicitVRLittleEndian, uid.JPEGLSLossless)
    files = {f"{n}.dcm": dicom(pixels, syntax) for n, syntax in enumerate(syntaxes)}
    rows = described(pack, files | {"a.png": encode(pixels)})
    assert rows["pixel_sha256"].count() == 4 and rows["pixel_sha256"].n_unique() == 1


def test_every_band_counts_and_the_visible_ones_are_shown(pack, noise):
    values = noise(32, 32, 13).astype(np.uint16) * 20
    changed = values.copy()
    changed[5, 5, 12] += 1
    planes = bands(np.moveaxis(values, 2, 0), planarconfig="separate", compression="lzw")
    rows = described(pack, {"a.tif": bands(values), "b.tif": planes, "c.tif": bands(changed)})
    first, second, third = rows["pixel_sha256"]
    assert first == second != third
    red = np.asarray(decode_image(planes))[..., 0]
    assert np.corrcoef(red.ravel(), values[..., 3].ravel())[0, 1] > 0.99


def test_heic_is_read_and_scrubbed(noise):
    image, exif = Image.fromarray(noise(4, 6, 3)).resize((96, 64)), Image.Exif()
    exif[0x013B] = "Jo Bloggs"
    data = heic(image, exif=exif.tobytes(), quality=90)
    assert np.abs(np.asarray(decode_image(data), int) - np.asarray(image)).mean() < 5
    clean = scrub_media(data, name="a.heic")
    assert b"Bloggs" in data and b"Bloggs" not in clean
    assert np.array_equal(decode_image(clean), decode_image(data))


SMALL = (ct(0, 8)[:, :12, :12] + 2000).astype(np.uint16)
FILES = {
    "medical": [nifti(SMALL), gzip.compress(nifti(SMALL)), dicom(SMALL, PatientName="Bloggs^Jo")],
    "tiff": [bands(SMALL.T, compression="zlib")],
    "heic": [heic(Image.radial_gradient("L").resize((64, 64)))],
}
EVERY = [(extra, data) for extra, files in FILES.items() for data in files]


@pytest.mark.parametrize(("extra", "data"), EVERY, ids=lambda value: value[:4])
def test_a_missing_library_names_its_extra(extra, data, pack, monkeypatch):
    monkeypatch.setattr(scans, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=rf"pip install '\.\[{extra}\]'"):
        ingest.read_dataset(pack("data", {"a.dcm": data}))


@pytest.mark.parametrize("data", [data for _, data in EVERY], ids=range(len(EVERY)))
@given(st.data())
def test_damage_gives_a_reason_that_quotes_no_header(data, draws):
    with pytest.raises(UnreadableMedia):
        decode_image(data[: draws.draw(st.integers(0, len(data) - 1))])
    at = draws.draw(st.integers(0, min(len(data), 700) - 1))
    try:
        decode_image(data[:at] + bytes([draws.draw(st.integers(0, 255))]) + data[at + 1 :])
    except UnreadableMedia as problem:
        assert "Bloggs" not in problem.reason


def test_a_header_that_claims_too_much_is_refused():
    small = nifti(SMALL)
    huge = small[:42] + struct.pack("<3h", 30_000, 30_000, 30_000) + small[48:]
    large = small[:42] + struct.pack("<3h", 700, 700, 700) + small[48:]
    endless = small[:40] + struct.pack("<6h", 5, 1, 1, 1, 30_000, 30_000) + small[52:]
    for data in (huge, endless, gzip.compress(large), dicom(SMALL, NumberOfFrames=10**9)):
        with pytest.raises(UnreadableMedia, match=r"limit|claims"):
            decode_image(data)


def clinic(pack, name="clinic", **fields):
    """Six patients with two visits each, of whom the first is in both splits."""
    files = {}
    for n in range(12):
        header = {
            "PatientID": f"MRN{n // 2:05}",
            "PatientName": "Bloggs^Josephine",
            "PatientBirthDate": "19470311",
            "StudyDate": "20190524",
            "StudyInstanceUID": f"1.2.20190524.{n}",
            "SeriesInstanceUID": f"1.2.20190524.{n}.1",
        }
        path = f"{'test' if n in (0, 10, 11) else 'train'}/{'ab'[n % 2]}/{n}.dcm"
        files[path] = dicom(ct(n, 1)[0], **header | fields)
    return pack(name, files)


def test_a_patient_in_two_splits_leaks_and_is_never_named(pack, project):
    audit = api.audit(clinic(pack), out=project / "audit")
    assert not api.check(project / "audit" / "manifest.parquet").passed
    samples = audit.manifest.samples
    assert [samples[key].n_unique() for key in ("signer_id", "recording_id")] == [6, 12]
    files = [path.read_bytes() for path in project.rglob("*") if path.is_file()]
    stored = b"".join(files) + repr(samples.rows()).encode()
    assert not any(text in stored for text in (b"MRN0", b"Bloggs", b"19470311", b"20190524"))


def test_a_clone_needs_the_key_and_then_gets_the_same_ids(pack, project, monkeypatch):
    data = clinic(pack)
    ids = ingest.read_dataset(data).samples["signer_id"]
    assert (project / ".datakit" / ".gitignore").read_text() == "*\n"
    sent = (project / ".datakit" / "pseudonym.key").rename(project.parent / "sent.key")
    with pytest.raises(InputError, match="key is missing") as refusal:
        ingest.read_dataset(data)
    assert "DATAKIT_KEY" in refusal.value.remedy
    monkeypatch.setenv("DATAKIT_KEY", str(sent))
    assert ingest.read_dataset(data).samples["signer_id"].equals(ids)

    monkeypatch.delenv("DATAKIT_KEY")
    (data / ".git").mkdir()
    monkeypatch.chdir(data)
    assert set(ingest.read_dataset(data).samples["signer_id"]).isdisjoint(ids)
    assert sorted(path.name for path in data.iterdir()) == [".git", "test", "train"]


def test_anonymous_is_nobody_and_a_name_in_a_path_is_refused(pack):
    hidden = ingest.read_dataset(clinic(pack, PatientID="ANONYMIZED", PatientName="Anonymous"))
    assert not hidden.samples["signer_id"].count() and hidden.samples["recording_id"].count() == 12
    files = {
        f"{name}/{n}": dicom(ct(n, 1)[0], PatientID=f"Anonymous{len(name)}", PatientName=name)
        for name in ("Bloggs^Jo", "Doe^Jan")
        for n in range(2)
    }
    data = pack("named", {k.replace("^", "_"): v for k, v in files.items()})
    with pytest.raises(InputError, match="path of 4 files holds"):
        ingest.read_dataset(data)
    named = ingest.read_dataset(data, ingest.IngestSettings(names_in_paths=True))
    assert named.samples["signer_id"].n_unique() == 2 and not named.samples["label"].count()


def test_the_hub_gets_no_scan_and_a_training_layout_gets_the_files(pack, project, datakit):
    data = clinic(pack)
    api.write_manifest(ingest.read_dataset(data), project / "samples.parquet")
    assert datakit("split", "samples.parquet", "--by", "signer_id", "--out", "split").exit_code == 0
    result = publish.export_dataset("split", "hub", publish.ExportSettings(keep_metadata=True))
    assert result.record.settings.manifest_only and result.scans_left_out == ("DICOM",)
    assert not any(b"DICM" in path.read_bytes() for path in project.glob("hub/**/*.parquet"))
    with pytest.raises(InputError, match="never published"):
        publish.export_dataset("split", "hub", publish.ExportSettings(manifest_only=False))
    layouts.export_layout(api.open_manifest("split"), "out", "folders")
    copies, originals = (folder.rglob("*.dcm") for folder in (project / "out", data))
    assert {path.read_bytes() for path in copies} == {path.read_bytes() for path in originals}


def test_a_windowed_slice_is_linked_to_its_volume_alone(pack, encode):
    def windowed(units, low, high):
        return encode(((units.clip(low, high) - low) / (high - low) * 255).astype(np.uint8))

    files = {f"{n}.nii": nifti(ct(n)) for n in range(3)}
    files["0-soft.png"] = windowed(ct(0)[2], -135, 215)
    files["1-lung.png"] = windowed(np.rot90(ct(1)[13]), -1200, 300)
    files["2-cropped.nii"] = nifti(ct(2)[:7])
    files["3-new.png"] = windowed(ct(3)[2], -135, 215)
    files["4-deep.png"] = encode((ct(4)[2].astype(int) + 32768).astype(np.uint16))
    files["4-soft.png"] = windowed(ct(4)[2], -175, 275)
    linked = lineage.link(ingest.read_dataset(pack("data", files)))
    families = linked.manifest.samples.group_by("lineage_id").agg("path")["path"]
    assert sorted("".join(name[0] for name in paths) for paths in families) == [
        *("00", "11", "22", "3", "44")
    ]
    assert "slice" in linked.links["basis"]


def test_a_volume_is_shown_by_its_middle_filled_slice(pack, noise):
    volume = np.zeros((12, 16, 20), np.uint8)
    volume[7:10] = noise(3, 16, 20)
    (shown,) = media.read_images(ingest.read_dataset(pack("data", {"a.nii": nifti(volume)})))
    assert np.array_equal(shown, volume[8])


@pytest.mark.parametrize(("modality", "side"), [("CT", 64), ("US", 48)])
def test_a_report_shrinks_pictures_that_may_show_a_name(modality, side, pack):
    manifest = ingest.read_dataset(
        pack("data", {"a.dcm": dicom(ct(0, 1)[0], Modality=modality, PatientID="7")})
    )
    gallery = Gallery(manifest)
    (shown,) = gallery.samples(manifest.samples["sample_id"].to_list())
    gallery.decode()
    assert decode_image(base64.b64decode(shown.picture.partition(",")[2])).size == (side, side)

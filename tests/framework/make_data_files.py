"""Writes tests/framework/files with Pillow, NumPy, h5py, tifffile and soundfile.

Each picture's .npy file holds what Pillow sees in it.
"""

from pathlib import Path

import h5py
import numpy as np
import soundfile
import tifffile
from PIL import Image, ImageOps

folder = Path(__file__).parent / "files"
(folder / "pictures").mkdir(parents=True, exist_ok=True)
y, x = np.mgrid[:10, :14]
colours = np.stack([18 * x, 25 * y, 240 - 9 * (x + y)], -1).astype("uint8")
picture = Image.fromarray(colours)


def save(name, image, seen=None, **options):
    path = folder / "pictures" / name
    image.save(path, **options)
    np.save(
        f"{path}.npy", np.asarray(ImageOps.exif_transpose(Image.open(path)).convert("RGB")) if seen is None else seen
    )


save("grey.png", picture.convert("L"))
save("one_bit.png", picture.convert("1"))
save("palette.png", picture.quantize(16), transparency=3)
save("alpha.png", Image.fromarray(np.dstack([colours, colours[..., 0]])))
save("grey_alpha.png", picture.convert("LA"))
save("sixteen_bits.png", Image.fromarray(colours[..., 1].astype("uint16") * 257), colours[..., [1, 1, 1]])
save("grey.jpg", picture.convert("L"))
save("progressive.jpg", picture, progressive=True)
save("cmyk.jpg", picture.convert("CMYK"))
for orientation in range(2, 9):
    exif = Image.Exif()
    exif[0x0112] = orientation
    save(f"orientation_{orientation}.{'png' if orientation % 2 else 'jpg'}", picture, exif=exif)

save("colour.bmp", picture)
save("palette.bmp", picture.quantize(16))
save("palette.gif", picture.quantize(16))
save("lzw.tif", picture, compression="tiff_lzw")
save("fax.tif", picture.convert("1"), compression="group4")
save("palette.tif", picture.quantize(16))
save("turned.tif", picture, np.rot90(colours, -1), tiffinfo={0x0112: 6})
save("lossless.webp", picture, lossless=True, exif=exif)
save("lossy.webp", picture)
save("bits.pbm", picture.convert("1"))
save("grey.pgm", picture.convert("L"))
save("colour.ppm", picture)
for name, layout in {"tiles": {"tile": (16, 16)}, "planes": {"planarconfig": "separate", "rowsperstrip": 3}}.items():
    path = folder / "pictures" / f"{name}.tif"
    stored = colours.transpose(2, 0, 1) if name == "planes" else colours
    tifffile.imwrite(path, stored.astype("uint16") * 257, photometric="rgb", byteorder=">", **layout)
    np.save(f"{path}.npy", colours)

(folder / "deep").mkdir(exist_ok=True)
for extension in ["png", "tif", "pgm"]:
    Image.fromarray(np.uint16([[200, 4095, 40000]])).save(folder / "deep" / f"scan.{extension}")

(folder / "masks").mkdir(exist_ok=True)
mask = Image.frombytes("P", (3, 2), bytes([0, 1, 2, 2, 1, 0]))
mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
for extension in ["png", "bmp", "gif", "tif"]:
    mask.save(folder / "masks" / f"palette.{extension}")

# A fifth of a second at 440 Hz, on the left channel only.
(folder / "sounds").mkdir(exist_ok=True)
for name, rate in [("tone.wav", 8000), ("tone.flac", 11025), ("tone.ogg", 22050)]:
    tone = 0.8 * np.sin(2 * np.pi * 440 * np.arange(rate // 5) / rate)
    soundfile.write(folder / "sounds" / name, np.stack([tone, 0 * tone], 1), rate)

rough = Image.fromarray(np.random.default_rng(0).integers(0, 256, (10, 14, 3), "uint8"))
rough.save(folder / "rough.png")
np.save(folder / "rough_stretch.npy", rough.resize((5, 13), Image.BILINEAR))
np.save(folder / "rough_crop.npy", ImageOps.fit(rough, (4, 4), Image.BILINEAR))
np.save(folder / "rough_pad.npy", ImageOps.pad(rough, (7, 7), Image.BILINEAR))
np.save(folder / "rough_bicubic.npy", rough.resize((5, 13), Image.BICUBIC))
np.save(folder / "rough_nearest.npy", rough.resize((5, 13), Image.NEAREST))

values = np.arange(24).reshape(4, 2, 3)
arrays = {"x_train": np.asfortranarray(values.astype(">f4")), "y_train": np.array([3, 2, 1, 0], "int8")}
np.savez_compressed(folder / "packed.npz", **arrays, x_test=values[:1].astype("float16"), y_test=[1], names=[0])
np.savez(folder / "unequal.npz", x=values, y=[0, 1])
np.savez(folder / "pickled.npz", x=np.array([{}], object), y=[0])

# Weights for a Dense layer of 4 by 2 that must be refused.
for name in ["linked", "external", "huge"]:
    with h5py.File(folder / f"{name}.weights.h5", "w") as file:
        weights = file.create_group("layers/dense/vars")
        weights["1"] = np.zeros(2, "float32")
        if name == "linked":
            weights["0"] = h5py.ExternalLink("other.h5", "/kernel")
        elif name == "external":
            weights.create_dataset("0", (4, 2), "float32", external=[("other.bin", 0, 32)])
        else:
            weights.create_dataset("0", (10**6, 10**6), "float32", chunks=(8, 8))

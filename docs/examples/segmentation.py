"""Find the white matter in a brain scan, and measure its largest connected piece.

    python segmentation.py [VOLUME.npy]

The default is the ICBM 152 template (McConnell Brain Imaging Centre), which nilearn ships.
"""

import sys

import numpy as np
from scipy import ndimage
from skimage.filters import threshold_multiotsu

import duckdarray as dk


def template():
    from importlib.metadata import files

    import nibabel

    (path,) = [file for file in files("nilearn") if file.name.startswith("mni_icbm152_t1")]
    return dk.compressed(np.asarray(nibabel.load(path.locate()).dataobj, np.float32))


volume = dk.open(sys.argv[1]) if sys.argv[1:] else template()

# A filter needs only a voxel's neighbours, so it runs a block at a time.
smooth = dk.map_overlap(ndimage.gaussian_filter, volume, depth=4, sigma=1, output=np.float32)

# The histogram streams, and is all that Otsu's method needs.
counts, edges = map(np.asarray, np.histogram(smooth, 256))
_, level = threshold_multiotsu(hist=(counts, (edges[:-1] + edges[1:]) / 2))
mask = dk.map_overlap(ndimage.binary_opening, smooth > level, depth=2, boundary="none")

# Labelling needs the whole volume. What does not fit in memory is lent through a file.
labels = np.zeros_like(mask, np.int32)
with mask.as_ndarray() as source, labels.as_ndarray() as target:
    pieces = ndimage.label(source, output=target)

sizes = np.bincount(labels.ravel("K"))[1:]
print(f"{pieces} pieces above {level:.1f}; the largest has {sizes.max(initial=0)} voxels")

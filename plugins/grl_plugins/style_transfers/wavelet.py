"""The `wavelet` style transfer: whitening and colouring of an image's Haar bands, without a network."""

from collections.abc import Sequence

import torch
from torch import Tensor

from grl_framework.plugin import Context
from grl_framework.plugin.precision import get_autocast_device_type
from grl_plugins.style_transfers import WaveletOptions, haar
from grl_plugins.style_transfers.matrix_functions import clamp_singular_values, compute_matrix_root
from grl_plugins.style_transfers.moments import compute_gram_matrix
from grl_plugins.style_transfers.padding import pad_to_multiple
from grl_plugins.style_transfers.validation import check_batch

# Added to the variances, so that whitening does not amplify a constant or grey image into false colour.
_COLOUR_RIDGE = (16 / 255) ** 2
_DETAIL_RIDGE = (1 / 255) ** 2


class WaveletTransfer:
    """A `StackedStyleTransfer` that always computes in float32.

    It uses one Haar level, because separate gains at deeper levels would cause block artefacts. A 2×2 block
    of RGB pixels is a row of 12 values, so the transfer and the inverse Haar transform are one 12×12 matrix.

    A style is float32 (1 + 3 × bands, 3): LL's mean, then the square root of each transferred band's
    covariance. There are 4 such bands with `options.details`, and otherwise only LL.
    """

    def __init__(self, options: WaveletOptions, context: Context) -> None:
        self._options = options
        self._device = torch.device(context.device)
        self._autocast_device_type = get_autocast_device_type(self._device)
        self._band_count = 4 if options.details else 1
        # Orthogonal (12, 12): the rows are (band, channel), and the columns (y, x, channel).
        self._haar_matrix = torch.kron(haar.build_filters().flatten(1), torch.eye(3)).to(self._device)
        ridges = [_COLOUR_RIDGE, _DETAIL_RIDGE, _DETAIL_RIDGE, _DETAIL_RIDGE][: self._band_count]
        self._ridges = torch.tensor(ridges).view(-1, 1, 1).to(self._device)

    @torch.no_grad()
    def describe(self, styles: Tensor) -> list[Tensor]:
        """Return one style per image of `styles`, (batch, 3, height, width) in [0, 1]."""
        check_batch(styles)
        with torch.autocast(self._autocast_device_type, enabled=False):
            bands, mean = self._compute_centred_bands(styles)
            roots = self._compute_band_roots(bands, inverse=False)
            return list(torch.cat([mean, roots.reshape(len(styles), 3 * self._band_count, 3)], dim=1))

    def restyle(self, images: Tensor, styles: Sequence[Tensor]) -> Tensor:
        """Call `restyle_stacked` with one result of `describe` per image."""
        check_batch(images, len(styles))
        return self.restyle_stacked(images, torch.stack(list(styles))) if len(styles) else images.float()

    @torch.no_grad()
    def restyle_stacked(self, images: Tensor, styles: Tensor) -> Tensor:
        """Return the restyled images, as float32 in [0, 1] in the shape of `images`.

        Args:
            images: (batch, 3, height, width) in [0, 1].
            styles: (batch, 1 + 3 × bands, 3), stacked results of `describe`.
        """
        check_batch(images, len(styles))
        batch_size, _, height, width = images.shape
        strength, max_gain = self._options.strength, self._options.max_gain
        with torch.autocast(self._autocast_device_type, enabled=False):
            bands, mean = self._compute_centred_bands(images)
            style_mean, colouring = styles[:, :1], styles[:, 1:].reshape(-1, 3, 3)
            maps = self._compute_band_roots(bands, inverse=True) @ colouring
            maps = clamp_singular_values(maps, 1 / max_gain, max_gain)
            maps = torch.eye(3, device=self._device).lerp(maps, strength)
            # Without `details`, LL's map is broadcast to all bands; otherwise edges would show block steps.
            matrix = maps.view(batch_size, self._band_count, 3, 3) @ self._haar_matrix.view(4, 3, 12)
            bias = (mean.lerp(style_mean, strength) / 2).repeat(1, 1, 4)  # LL is 2 × a block's mean
            blocks = torch.baddbmm(bias, bands, matrix.flatten(1, 2)).clamp_(0, 1)
        block_grid = blocks.view(batch_size, (height + 1) // 2, (width + 1) // 2, 2, 2, 3)
        pixels = block_grid.transpose(2, 3).flatten(3, 4).flatten(1, 2)
        return pixels.permute(0, 3, 1, 2)[..., :height, :width]

    def _compute_centred_bands(self, images: Tensor) -> tuple[Tensor, Tensor]:
        """Return the bands (batch, blocks, 12) with LL's mean subtracted, and that mean (batch, 1, 3).

        The means of the detail bands are about 0, and are not subtracted.
        """
        pixels = pad_to_multiple(images.to(self._device, torch.float32), 2).permute(0, 2, 3, 1)
        block_grid = pixels.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).transpose(2, 3)
        blocks = block_grid.flatten(3).flatten(1, 2)
        mean = blocks.mean(dim=1, keepdim=True).unflatten(2, (4, 3)).sum(dim=2) / 2
        bias = torch.nn.functional.pad(-mean, (0, 9))
        return torch.baddbmm(bias, blocks, self._haar_matrix.T.expand(len(images), 12, 12)), mean

    def _compute_band_roots(self, bands: Tensor, inverse: bool) -> Tensor:
        """Return (batch × bands, 3, 3): the square root of each band's covariance, or its inverse."""
        batch_size, block_count, _ = bands.shape
        gram = compute_gram_matrix(bands).view(batch_size, 4, 3, 4, 3)
        scatter = torch.stack([gram[:, band, :, band] for band in range(self._band_count)], dim=1)
        covariances = scatter.flatten(0, 1) / max(block_count - 1, 1)
        return compute_matrix_root(covariances, self._ridges.repeat(batch_size, 1, 1), inverse=inverse)

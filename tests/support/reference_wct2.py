"""WCT2 as published, sharing no code with the plugin: the speed baseline, and the tests' oracle."""

import torch
from torch.nn import functional

from grl_framework.plugin.checkpoints import read_checkpoint


class ReferenceWct2:
    """One image at a time, with SVDs, and the style encoded on every call. Sides must be multiples of 8."""

    def __init__(self, weights_folder, transfer_at=("encoder", "skip", "decoder"), alpha=1.0, device="cpu"):
        paths = (weights_folder / f"wave_{half}_cat5_l4.pth" for half in ("encoder", "decoder"))
        self.encoder, self.decoder = (
            {key: tensor.to(device) for key, tensor in read_checkpoint(path).items()} for path in paths
        )
        self.transfer_at, self.alpha = transfer_at, alpha

    @torch.no_grad()
    def __call__(self, contents, styles):
        """From two (batch, 3, height, width) tensors to the unclamped results."""
        pairs = zip(contents.split(1), styles.split(1), strict=True)
        return torch.cat([self._transfer(content, style) for content, style in pairs])

    def _transfer(self, content, style):
        style_features = {}

        def remember(site, features):
            style_features[site] = features
            return features

        def transform(site, features):
            deepest_for_decoder = site == ("encoder", 4) and "decoder" in self.transfer_at
            if site[0] in self.transfer_at or deepest_for_decoder:
                return torch.lerp(features, whiten_and_colour(features, style_features[site]), self.alpha)
            return features

        self._autoencode(style, remember)
        return _conv(self.decoder, "conv1_1", self._autoencode(content, transform))

    def _autoencode(self, image, at):
        skips = {}

        def pool(level, x):
            low, *details = (
                functional.conv2d(x, self.encoder[f"pool{level}.{band}.weight"], stride=2, groups=x.shape[1])
                for band in ("LL", "LH", "HL", "HH")
            )
            skips[level] = [at(("skip", level, index), band) for index, band in enumerate(details)], x
            return low

        def unpool(level, low):
            details, original = skips[level]
            kernels = [self.decoder[f"recon_block{level}.{band}.weight"] for band in ("LL", "LH", "HL", "HH")]
            upsampled = [
                functional.conv_transpose2d(band, kernel, stride=2, groups=low.shape[1])
                for band, kernel in zip([low, *details], kernels, strict=True)
            ]
            return torch.cat([*upsampled, original], dim=1)

        encoder, decoder = self.encoder, self.decoder
        x = functional.conv2d(image, encoder["conv0.weight"], encoder["conv0.bias"])
        x = at(("encoder", 1), _layers(encoder, x, "1_1"))
        x = at(("encoder", 2), _layers(encoder, pool(1, _layers(encoder, x, "1_2")), "2_1"))
        x = at(("encoder", 3), _layers(encoder, pool(2, _layers(encoder, x, "2_2")), "3_1"))
        x = at(("encoder", 4), _layers(encoder, pool(3, _layers(encoder, x, "3_2", "3_3", "3_4")), "4_1"))
        x = at(("decoder", 3), _layers(decoder, unpool(3, _layers(decoder, x, "4_1")), "3_4_2", "3_3", "3_2"))
        x = at(("decoder", 2), _layers(decoder, unpool(2, _layers(decoder, x, "3_1")), "2_2_2"))
        return at(("decoder", 1), _layers(decoder, unpool(1, _layers(decoder, x, "2_1")), "1_2_2"))


def whiten_and_colour(content, style):
    def decompose(features):
        flat = features[0].flatten(1)
        mean = flat.mean(dim=1, keepdim=True)
        centred = flat - mean
        covariance = centred @ centred.T / (flat.shape[1] - 1) + torch.eye(len(flat), device=flat.device)
        vectors, values, _ = torch.linalg.svd(covariance)
        return centred, mean, vectors, values

    centred, _, vectors, values = decompose(content)
    whitened = vectors @ torch.diag(values**-0.5) @ vectors.T @ centred
    _, mean, vectors, values = decompose(style)
    coloured = vectors @ torch.diag(values**0.5) @ vectors.T @ whitened + mean
    return coloured.clamp(content.min(), content.max()).view_as(content)


def _conv(state, name, x):
    padded = functional.pad(x, (1, 1, 1, 1), mode="reflect")
    return functional.conv2d(padded, state[f"{name}.weight"], state[f"{name}.bias"])


def _layers(state, x, *numbers):
    for number in numbers:
        x = _conv(state, f"conv{number}", x).relu_()
    return x

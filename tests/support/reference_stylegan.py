"""StyleGAN2's synthesis as in its paper, independent of the plugin's: a baseline and a test oracle."""

import math

import torch
from torch.nn import functional

from grl_plugins.morphers.stylegan.generator import Generator
from grl_plugins.morphers.stylegan.nvidia_pickle import read_generator


class ReferenceGenerator(Generator):
    """Synthesises one image at a time, with modulated weights."""

    def __init__(self, path, device):
        state = read_generator(path)
        super().__init__(state)
        self._synthesis, self._device, self._tensors = state["synthesis"], device, {}
        self.to(device)

    def forward(self, latents):
        return torch.cat([self._synthesise_image(latent) for latent in latents])

    def _get_tensor(self, layer, name):
        if (layer, name) not in self._tensors:
            self._tensors[layer, name] = layer[name].detach().to(self._device)
        return self._tensors[layer, name]

    def _synthesise_image(self, latent):
        features, image, index = self._get_tensor(self._synthesis["b4"], "const")[None], None, 0
        for resolution in self._synthesis["block_resolutions"]:
            block = self._synthesis[f"b{resolution}"]
            for name in ("conv0", "conv1") if block["in_channels"] else ("conv1",):
                features, index = self._convolve_features(block[name], features, latent[index]), index + 1
            layer = block["torgb"]
            weight = self._modulate_weight(layer, latent[index]) * layer["weight_gain"]
            rgb = _clamp_output(layer, functional.conv2d(features, weight, self._get_tensor(layer, "bias")))
            if image is not None:
                taps = 4 * self._get_tensor(block, "resample_filter").repeat(3, 1, 1, 1)
                rgb = rgb + functional.conv_transpose2d(image, taps, stride=2, padding=1, groups=3)
            image = rgb
        return image

    def _modulate_weight(self, layer, latent):
        affine = layer["affine"]
        style = functional.linear(
            latent,
            self._get_tensor(affine, "weight") * affine["weight_gain"],
            self._get_tensor(affine, "bias") * affine["bias_gain"],
        )
        return self._get_tensor(layer, "weight") * style.view(1, -1, 1, 1)

    def _convolve_features(self, layer, features, latent):
        weight = self._modulate_weight(layer, latent)
        weight = weight * (weight.square().sum(dim=(1, 2, 3), keepdim=True) + 1e-8).rsqrt()
        if layer["up"] == 2:
            features = functional.conv_transpose2d(features, weight.transpose(0, 1), stride=2)
            taps = 4 * self._get_tensor(layer, "resample_filter").repeat(len(weight), 1, 1, 1)
            features = functional.conv2d(features, taps, padding=1, groups=len(weight))
        else:
            features = functional.conv2d(features, weight, padding=1)
        features = features + self._get_tensor(layer, "noise_const") * self._get_tensor(
            layer, "noise_strength"
        )
        features = features + self._get_tensor(layer, "bias").view(-1, 1, 1)
        return _clamp_output(layer, functional.leaky_relu(features, 0.2) * math.sqrt(2))


def _clamp_output(layer, values):
    limit = layer["conv_clamp"]
    return values if limit is None else values.clamp(-limit, limit)

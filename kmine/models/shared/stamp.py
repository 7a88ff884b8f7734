from typing import Any

import torch


def weights_stamp(module: Any) -> tuple[Any, ...]:
    """Changes whenever the module would encode differently, in far less time than reading all its weights."""
    weights = list(module.parameters())
    device = weights[0].device
    # Version counters miss fused optimizers and writes through `.data`; a sample of the values catches those.
    sample = torch.cat([weight.detach().flatten()[:: weight.numel() // 37 + 1].float() for weight in weights])
    versions = [(weight.data_ptr(), weight.dtype, weight.is_inference() or weight._version) for weight in weights]
    autocast = torch.is_autocast_enabled(device.type) and torch.get_autocast_dtype(device.type)
    adapters = [(layer.disable_adapters, *layer.active_adapters) for layer in module.modules() if hasattr(layer, "r")]
    return sample.cpu().numpy().tobytes(), versions, device, autocast, adapters, torch.is_inference_mode_enabled()

"""The parts of effdet that the tests compare with."""

from unittest import mock

import torch

# effdet compiles some helpers with TorchScript on import, which current torch lacks.
with mock.patch.object(torch.jit, "script", lambda code: code, create=True):
    from effdet import get_efficientdet_config
    from effdet.efficientdet import BiFpn, HeadNet
    from effdet.loss import _box_loss as box_loss

__all__ = ["BiFpn", "HeadNet", "box_loss", "get_efficientdet_config"]

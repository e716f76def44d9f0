"""Defaults that the command line shows in its help, where it may import nothing heavy."""

from typing import Final

BACKBONE = "mobilenetv4_conv_small.e2400_r224_in1k"
NECK = "fpn"
HEAD = "lite"
ASSIGNER = "tal"
LOSS = "quality-focal"
BOX_LOSS = "giou"
BOX_WEIGHT = 2.0
SUPERVISION = "plain"
ROIS = 128
WIDTH = 64
LEVELS = (3, 5)
SIZE = 320
NMS_IOU = 0.6

MINUTES = 5.0
BATCH = 8
CROP = 0.6
OPTIMISER: Final = "muon"
LEARNING_RATE = 2e-3
SEED = 0

PRECISION = "fp32"
MAX_DROP = 0.01
PERCENTILE = 99.0
SHOWING_THRESHOLD = 0.25
SCORING_THRESHOLD = 0.01

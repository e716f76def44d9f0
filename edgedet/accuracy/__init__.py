"""How right detections are: COCO's scores, how sure they are, and the best threshold."""

from edgedet.accuracy.assessment import AccuracyDetail, Assessment, assess
from edgedet.accuracy.detections import detect_all, in_classes_of, is_saved_results, save_results
from edgedet.accuracy.scores import Accuracy, maps_of_subsets, score
from edgedet.accuracy.threshold import OperatingPoint

__all__ = [
    "Accuracy",
    "AccuracyDetail",
    "Assessment",
    "OperatingPoint",
    "assess",
    "detect_all",
    "in_classes_of",
    "is_saved_results",
    "maps_of_subsets",
    "save_results",
    "score",
]

"""edgedet against Ultralytics, torchvision and pycocotools, side by side."""

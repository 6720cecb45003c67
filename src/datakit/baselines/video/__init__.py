"""Models of clips: a timm backbone, frozen or with temporal shifts."""

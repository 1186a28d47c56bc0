"""DaGAN, OneShotTH and SAFA. Attributes are named as in the published checkpoints."""

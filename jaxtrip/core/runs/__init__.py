"""What a training run needs: a workdir, checkpoints, an epoch loop and devices."""

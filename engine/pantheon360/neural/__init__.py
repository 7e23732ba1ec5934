"""What the neural stages share: their weights on disk and the device they run on."""

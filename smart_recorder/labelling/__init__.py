"""Apollo-style frames for labelling and training: one for each lidar sweep."""

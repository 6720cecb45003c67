"""The two baselines of ASL Citizen: ST-GCN on keypoints, and I3D on frames."""

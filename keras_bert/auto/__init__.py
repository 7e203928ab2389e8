"""What `train` decides for its user: defaults, cross-validation, estimators and calibration."""

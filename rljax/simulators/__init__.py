"""Gymnasium's environments, behind one NumPy interface in which every episode end has its true successor."""

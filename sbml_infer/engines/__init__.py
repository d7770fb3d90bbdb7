"""Simulators behind one protocol: RoadRunner, and the batch engine that accelerates it."""

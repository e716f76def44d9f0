"""Measuring engines: latency, accuracy and the conditions that they were taken under."""

"""What serves many requests: batchers, pipelines and pools of devices."""

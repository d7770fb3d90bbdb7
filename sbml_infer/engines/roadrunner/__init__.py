"""libRoadRunner, which defines what a model means, with a layer that adds delays."""

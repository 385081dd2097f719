"""The ranker that corrects the cost model with what has been measured."""

"""The placeholders that make an autoscaler keep the room that surviving a failure needs."""

"""Plays admission, controllers, the scheduler and node autoscalers on a fork. It has no words."""

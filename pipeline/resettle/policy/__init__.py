"""Reading a DeschedulerPolicy and a KubeSchedulerConfiguration."""

"""Every plugin that finds pods, by name."""

from resettle.policy import lifecycle_plugins, own_plugins, placement_plugins, utilization_plugins

PLUGINS = {
    plugin.name: plugin
    for module in (placement_plugins, utilization_plugins, lifecycle_plugins, own_plugins)
    for plugin in module.PLUGINS
}

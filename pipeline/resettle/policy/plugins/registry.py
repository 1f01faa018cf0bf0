"""Every plugin that finds pods, by name."""

from resettle.policy.plugins import lifecycle, own, placement, utilization
from resettle.policy.plugins.base import Plugin
from resettle.policy.rules import RULES

# Most need nothing beyond what their rule declares.
PLUGINS = {rule.plugin: Plugin(rule) for rule in RULES} | {
    plugin.name: plugin
    for module in (placement, utilization, lifecycle, own)
    for plugin in module.PLUGINS
}

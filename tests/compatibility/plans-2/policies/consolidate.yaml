profiles:
  - pluginConfig: [{name: ConsolidateNodes, args: {headroomPercent: 20, maxNodes: 1}}]
    plugins: {deschedule: {enabled: [ConsolidateNodes]}}
resettle: {extends: recommended}

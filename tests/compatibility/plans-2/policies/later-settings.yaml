resettle: {extends: default, pace: {rate: 0.5}, disposableVolumes: {ofDeployments: true}}

resettle: {extends: recommended}

ui: {allowAnonymous: true}

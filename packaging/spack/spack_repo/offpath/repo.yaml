repo:
  namespace: offpath
  api: v2.0

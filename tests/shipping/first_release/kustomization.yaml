# The rights that the first release installed. The files beside this one are copies, never edited.
namespace: first-release
nameSuffix: -first
resources: [reader.yaml, state.yaml]

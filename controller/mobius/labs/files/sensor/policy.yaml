version: 1
inline: true
rules:
  files: lab.rules

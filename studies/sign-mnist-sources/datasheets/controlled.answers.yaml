# What only a person knows about this dataset. datakit reads this file and never changes it.
# Answers are Markdown, and are published in the dataset card. An empty one shows as unanswered.
# For several lines, or text with a colon, write `name: |` and indent the text below it.

# What is the dataset called?
title: Hand crops behind Sign Language MNIST, augmented before splitting

# What is it, in a sentence or two?
summary: >
  28×28 grey crops of 1,680 photographs, and five edited copies of each. Only identifiers, hashes
  and scores are kept here.

# Why was it made, and for which task?
purpose: To measure what a split by image, by photograph and by signer does to a score.

# Who made it?
creators: >
  The photographs and their hand boxes were first published in
  mon95/Sign-Language-and-Static-gesture-recognition-using-sklearn. datakit made the crops and copies.

# Who paid for it?
funding:

# Who is in it, and who is missing from it?
population: Seven people. Nothing is recorded about them, not even whether they sign.

# Can people be recognised, and is anything else sensitive?
sensitive:

# How, where and when was it recorded?
collection:

# What did the people in it agree to, and how?
consent:

# How were they, and those who labelled it, paid?
compensation:

# How did the community that it concerns take part?
community:

# Did an ethics board review it, and with what result?
ethics:

# Who or what gave the labels, and how were they checked?
labelling:

# What was done to the recordings before datakit read them?
preparation: Each photograph was cropped to its hand box. Each copy has one seeded edit.

# What is it meant to be used for?
uses:

# What must it not be used for?
misuses: Claims about recognising sign language. J and Z are absent, and so is all movement.

# Whom could its use help or harm?
impact:

# Under which licence is it shared? For example cc-by-4.0.
licence:

# Where is it published?
homepage:

# On which date was it first published? As YYYY-MM-DD.
published:

# How should it be cited?
citation:

# Who looks after it, and how are they reached?
contact:

# Will it be corrected or extended, and for how long?
updates:

# How does a person have their data removed?
withdrawal:

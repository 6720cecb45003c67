# What only a person knows about this dataset. datakit reads this file and never changes it.
# Answers are Markdown, and are published in the dataset card. An empty one shows as unanswered.
# For several lines, or text with a colon, write `name: |` and indent the text below it.

# What is the dataset called?
title: The datakit demo

# What is it, in a sentence or two?
summary: >
  Synthetic pictures of hand shapes, drawn by datakit. Each invented signer has a look of their own,
  bursts of near-identical takes and edited copies, so that there are leaks to find.

# Why was it made, and for which task?
purpose: To show the pipeline with no data at hand.

# Who made it?
creators:

# Who paid for it?
funding:

# Who is in it, and who is missing from it?
population: Nobody. No picture shows a real person, and the shapes belong to no sign language.

# Can people be recognised, and is anything else sensitive?
sensitive:

# How, where and when was it recorded?
collection: Drawn by `datakit stage demo demo`, from the seed in params.yaml.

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
preparation:

# What is it meant to be used for?
uses:

# What must it not be used for?
misuses: Any claim about real hands or signing.

# Whom could its use help or harm?
impact:

# Under which licence is it shared? For example cc-by-4.0.
licence: apache-2.0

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

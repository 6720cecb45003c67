# What only a person knows about this dataset. datakit reads this file and never changes it.
# Answers are Markdown, and are published in the dataset card. An empty one shows as unanswered.
# For several lines, or text with a colon, write `name: |` and indent the text below it.

# What is the dataset called?
title: Emergency words of Indian Sign Language

# What is it, in a sentence or two?
summary: Short clips of eight words, each shown about twice by 26 people.

# Why was it made, and for which task?
purpose:

# Who made it?
creators: Adithya V and Rajesh R, Central University of Kerala.

# Who paid for it?
funding:

# Who is in it, and who is missing from it?
population:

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
preparation: This copy is a re-upload, reduced to every sixth frame at 256 pixels. Signers and takes are read from the file names.

# What is it meant to be used for?
uses:

# What must it not be used for?
misuses:

# Whom could its use help or harm?
impact:

# Under which licence is it shared? For example cc-by-4.0.
licence:

# Where is it published?
homepage: https://data.mendeley.com/datasets/2vfdm42337/1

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

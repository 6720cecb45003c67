# What only a person knows about this dataset. datakit reads this file and never changes it.
# Answers are Markdown, and are published in the dataset card. An empty one shows as unanswered.
# For several lines, or text with a colon, write `name: |` and indent the text below it.

# What is the dataset called?
title: Composed fingerspelled words

# What is it, in a sentence or two?
summary: Hand keypoints of names in the ASL alphabet, composed from photographs of single letters. Nobody signed these sequences.

# Why was it made, and for which task?
purpose:

# Who made it?
creators: The photographs are those behind Sign Language MNIST, and a subset of the Massey University gesture set.

# Who paid for it?
funding:

# Who is in it, and who is missing from it?
population: Twelve signer ids. Most of the seven from the Sign Language MNIST photographs seem to hold two people each.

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
labelling: The words and their spans are exact, because a script composed them.

# What was done to the recordings before datakit read them?
preparation: MediaPipe 0.10.21 found the hand in each photograph. All movement, timing and other signing is made up by compose/compose.py.

# What is it meant to be used for?
uses: Testing the models and the pipeline.

# What must it not be used for?
misuses: Any claim about accuracy on real fingerspelling.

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

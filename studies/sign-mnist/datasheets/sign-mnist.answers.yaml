# What only a person knows about this dataset. A question that is left out shows as unanswered.
title: Sign Language MNIST, traced to its photographs
summary: >
  Identifiers and splits for the 28×28 grey hand images of Sign Language MNIST. No pixels are
  included. Each row's photograph and signer are inferred by `datakit trace`, not recorded.
purpose: To score classifiers of the 24 static ASL letters on signers whom they have not seen.
creators: >
  The rows were published on Kaggle by datamunge. The photographs were first published in
  mon95/Sign-Language-and-Static-gesture-recognition-using-sklearn.
population: Seven people. Nothing is recorded about them, not even whether they sign.
preparation: The publisher cropped the hands, and made about twenty edited copies of each photograph.
uses: Comparing classifiers under a signer-disjoint protocol.
misuses: Claims about recognising sign language. J and Z are absent, and so is all movement.
